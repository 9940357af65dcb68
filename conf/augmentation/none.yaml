# The first stage's order, which a model can learn to copy.
name: none
views: 1
