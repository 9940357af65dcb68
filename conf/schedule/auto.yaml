# One pass for the set scorer. Otherwise a sliding window, never wider than the lists that the
# model was trained on. The other schedules inherit these keys.
name: auto
window: 20
step: null # null is half the window
settle: 10 # go on until this many top ranks are in place
shuffles: 0 # self-consistency: rank this many shuffles and aggregate them; 0 ranks the input order
aggregate: kemeny # kemeny, borda, rrf or mean
max_passages: 1 # split a long document into this many at most, and rank it by its best; 1 cuts it
