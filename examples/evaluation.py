"""Evaluation from Python: make quickstart, then python examples/evaluation.py"""

from lightning_rerank import Reranker, evaluate

lists = [
    {
        "query": query,
        "candidates": [
            {"text": "def sleep(secs):", "label": int("Wait" in query)},
            {"text": "def rmtree(path):", "label": int("Delete" in query)},
            {"text": "def dumps(obj):", "label": int("JSON" in query)},
        ],
    }
    for query in ("Delete a directory tree.", "Wait for a while.", "Serialize to JSON.")
]
reranker = Reranker.from_pretrained("outputs/quickstart/model")
figures = evaluate(reranker, lists, "outputs/evaluation", metrics=["RR@10"], overwrite=True)
print(figures["first_stage"], figures["reranked"], figures["verdict"], sep="\n")
