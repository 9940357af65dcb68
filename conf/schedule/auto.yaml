# One pass for the set scorer. Otherwise a sliding window, never wider than the lists that the
# model was trained on.
name: auto
window: 20
step: null # null is half the window
settle: 10 # sweep again until this many top ranks are in place
