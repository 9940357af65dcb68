# A sliding window of exactly this size, from the bottom up.
name: window
window: 20
step: null # null is half the window
settle: 10 # sweep again until this many top ranks are in place
