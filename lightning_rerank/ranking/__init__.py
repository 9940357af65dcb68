"""From a scorer of short lists to a ranking of any length."""
