# The whole list in one prompt. scorer=first takes 26 candidates at most.
defaults: [auto, _self_]

name: single
