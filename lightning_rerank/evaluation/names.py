"""What results are called, wherever they are written or read."""

METRICS_FILE, RUN_FILE = "metrics.json", "run.trec"
VALIDATION_RUN_FILE = "validation.trec"
EVALUATIONS = "eval"
"""The folder, in a training run's, that holds a folder for each evaluation."""

FIRST_STAGE, BASELINE = "first_stage", "baseline"
RERANKED, SHUFFLED = "reranked", "reranked_shuffled"
VALIDATED = FIRST_STAGE, RERANKED, SHUFFLED
"""The systems that a training run reports."""
START = "start"
"""What its model scored before the first step."""

MEASURE = "nDCG@10"
"""Validation always has it, and the audit uses no other."""
