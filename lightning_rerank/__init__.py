"""Train and evaluate LLM listwise rerankers whose results do not depend on input order."""
