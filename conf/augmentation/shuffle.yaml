# An independent random order each time, as for RankVicuna and RankZephyr.
name: shuffle
views: 1 # times that each list is seen in an epoch
