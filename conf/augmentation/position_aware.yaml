# Rotations of one shuffle, so that each target rank stands equally often at each position.
name: position_aware
views: 1 # times that each list is seen in an epoch
