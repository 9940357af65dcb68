# FIRST: a candidate's score is the logit of its letter where the answer would start.
name: first
letters: after # `passage [A]`, which small models learn far sooner; before is the paper's `[A] passage`
learn_bracket: false # true adds the answer's first "[" to the LM term, as rank_llm needs
template: null # a prompt template file of rank_llm, in place of the other keys
prompt:
  chat: true # use the tokenizer's chat template, if it has one
  system: null
  instruction: Rank the passages by how well they answer the query. # a list's own replaces it
  header: "{instruction}\nQuery: {query}\n\n"
  footer: "\nQuery: {query}\nList the letters, best first.\n"
