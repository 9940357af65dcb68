"""Where training keeps its lists: in memory, or in a mapped cache file when they are many."""
