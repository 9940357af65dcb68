# The whole list in one prompt. scorer=first takes 26 candidates at most.
name: single
