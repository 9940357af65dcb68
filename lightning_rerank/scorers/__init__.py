"""A batch of lists in, one fp32 score for each candidate out."""
