"""Stand-ins for a layer's parts that compute the same with fewer passes over memory."""
