# As RankGPT and RankZephyr: the model writes the whole order. It trains with the LM loss alone.
name: generate
identifiers: letters # letters or numbers; a number may take a token for each digit
letters: after # where the identifier stands: `passage [A]`, or before for `[A] passage`
template: null # a prompt template file of rank_llm, in place of the other keys
prompt:
  chat: true # use the tokenizer's chat template, if it has one
  system: null
  instruction: Rank the passages by how well they answer the query. # a list's own replaces it
  header: "{instruction}\nQuery: {query}\n\n"
  footer: "\nQuery: {query}\nList all the identifiers, best first.\n"
