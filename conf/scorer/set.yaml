# Each passage is a block that sees the query and itself, so input order cannot matter.
name: set
linked: false # true lets the blocks' readouts see one another
prompt:
  chat: false # a chat template's closing would be repeated in every block
  system: null
  instruction: Does the passage answer the query? Say yes or no. # a list's own replaces it
  header: "{instruction}\nQuery: {query}\nPassage:"
  footer: "\nAnswer:" # ends each block
