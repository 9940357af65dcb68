"""Lists from SelQA in which only the instruction tells the passages apart.

The query is an article's title, and the passages answer five questions about that article. The
same five, in the same order, make five lists: each has one question as its instruction, and that
question's answer as its relevant passage. Whatever ignores the instruction scores at chance.
"""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning_rerank.data.lines import read_lines
from lightning_rerank.data.lists import Candidate, RankingList

_SIZE = 5


def instruction_lists(selqa: Path) -> list[RankingList]:
    articles = defaultdict(list)
    for _, line in read_lines(selqa):
        question = json.loads(line)
        articles[question["article"]].append(question)
    return [
        RankingList(
            asked["qid"],
            title,
            tuple(
                Candidate(each["qid"], _answers(each)[0], label=float(each is asked))
                for each in group
            ),
            instruction=f"I want to know: {asked['query']}",
        )
        for title, questions in articles.items()
        for group in _groups(questions)
        for asked in group
    ]


def _groups(questions: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """No two questions of a group share an answer. Those that are left over are dropped."""
    group: list[dict[str, Any]] = []
    for question in random.Random(0).sample(questions, len(questions)):
        if all(set(_answers(question)).isdisjoint(_answers(each)) for each in group):
            group.append(question)
        if len(group) == _SIZE:
            yield group
            group = []


def _answers(question: dict[str, Any]) -> list[str]:
    return [each["text"] for each in question["candidates"] if each["label"]]
