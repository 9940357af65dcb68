# Sorts by asking for two candidates at a time, in both orders.
defaults: [auto, _self_]

name: pairwise
sorts: [heap, bubble] # any of heap, bubble and tournament; several are fused by Borda count
