# No training: a passage's score is the attention that the query pays it.
# evaluate.py runs it as it is. train.py chooses whatever is `auto` on data.val, and saves that.
name: attention
calibrate: true # subtract the attention that a null query pays; false takes it raw
lambda: auto # 0 to 1: how much of the instruction's footprint goes too. Untuned, auto is 0.5
heads: auto # all, or [[layer,head],...] from 0. Untuned, auto is all
keep: 16 # how many heads tuning keeps
null_query: N/A
instruction_in_span: true # false reads the attention of the query's tokens alone
prompt:
  chat: true # use the tokenizer's chat template, if it has one
  system: null
  instruction: Find the passages that answer the query. # a list's own replaces it
  header: "Here are some passages.\n\n"
  footer: "\n{instruction}\nQuery: {query}"
