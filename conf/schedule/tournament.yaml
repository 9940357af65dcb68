# Groups are ranked and their winners advance, until the top schedule.settle are known.
defaults: [auto, _self_]

name: tournament
group: null # null is schedule.window, but no wider than the lists that the model was trained on
