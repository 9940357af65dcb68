# A sliding window of exactly schedule.window candidates, from the bottom up.
defaults: [auto, _self_]

name: window
