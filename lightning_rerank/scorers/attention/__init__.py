"""In-context reranking (Chen et al., 2025): a score is the attention that the query pays."""
