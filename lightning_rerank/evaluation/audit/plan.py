"""Which lists the audit shows, and in which orders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median_high

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.ranking.driver import Ranked, ScoreLists
from lightning_rerank.ranking.method import Method
from lightning_rerank.settings.evaluation import EvaluationSettings

View = tuple[int, ...]
"""A list's indices, in the order that they are shown in."""

ORIGINAL, REVERSED = 0, 1
_PAPERS_SIZE = 20  # The list size that papers on position bias use.
_EMBEDDED_CANDIDATES = 400


@dataclass
class Plan:
    """All lists have `size` candidates, so that every position is measured on the same queries."""

    size: int
    lists: list[RankingList]
    views: dict[str, list[View]]
    """By qid: the original, the reversed, one for each position, and the shuffles."""
    embedded: list[RankingList] = field(default_factory=list)
    """Shuffled lists that fit one prompt each."""
    announcement: str = ""

    @property
    def positions(self) -> slice:
        return slice(2, 2 + self.size)

    @property
    def shuffles(self) -> slice:
        return slice(2 + self.size, None)

    def count_prompts(self, method: Method, lists: Sequence[RankingList]) -> int:
        return sum(len(set(self.views[r.qid])) * method.count_prompts([r]) for r in lists)

    def rank(
        self, method: Method, lists: Sequence[RankingList], score: ScoreLists
    ) -> list[list[Ranked]]:
        """Each list's result for each of its views, in the list's own indices."""
        shown = {(r.qid, view): r.take(view) for r in lists for view in self.views[r.qid]}
        results = dict(zip(shown, method.rerank(list(shown.values()), score), strict=True))
        return [[_undo(view, results[r.qid, view]) for view in self.views[r.qid]] for r in lists]


def plan_audit(
    test: TestSet, method: Method, trained_size: int | None, settings: EvaluationSettings
) -> Plan:
    """A random sample of the queries that have a passage worth moving, within the budget."""
    tops = [ranking.top(settings.depth) for ranking in test.lists if ranking.qid in test.qrels]
    usual = min(
        trained_size or _PAPERS_SIZE, _PAPERS_SIZE, median_high(list(map(len, tops)) or [2])
    )
    size = settings.audit_size or max(usual, 2)
    whole = Plan(size, [], {})
    for index in np.random.default_rng(settings.seed).permutation(len(tops)):
        if len(ranking := tops[index]) < size:
            continue
        labels = [test.qrels[ranking.qid].get(each.docid, 0.0) for each in ranking.candidates]
        best = int(np.argmax(labels))
        kept = [*range(size - 1), max(best, size - 1)]
        if labels[best] > max(min(labels[each] for each in kept), 0):
            whole.lists.append(ranking.take(kept))
            whole.views[ranking.qid] = _views(ranking.qid, size, kept.index(best), settings)
    if not whole.lists:
        raise InputError(
            f"The audit needs lists with {size} candidates within the depth, one of them relevant "
            "and another less so. Set data.qrels, or lower audit_size."
        )
    return _within(settings.audit_budget, whole, method)


def _within(budget: int | None, whole: Plan, method: Method) -> Plan:
    width = min(method.width(whole.size), whole.size)
    embedded = max(_EMBEDDED_CANDIDATES // width, 1)
    costs = (whole.count_prompts(method, [r]) + (n < embedded) for n, r in enumerate(whole.lists))
    totals = list(accumulate(costs))
    count = sum(total <= (budget or total) for total in totals)
    if count < len(fewest := totals[:2]):
        raise InputError(f"audit_budget={budget} is too small: the least is {fewest[-1]}")
    lists = whole.lists[:count]
    plan = Plan(whole.size, lists, {each.qid: whole.views[each.qid] for each in lists})
    plan.embedded = [r.take(plan.views[r.qid][-1][:width]) for r in lists[:embedded]]
    plan.announcement = (
        f"needs at most {totals[count - 1]:,} model passes, counting one for each prompt: "
        f"{count:,} lists of {plan.size} in {len(plan.views[lists[0].qid])} orders."
    )
    if count < len(totals):
        plan.announcement += f" All {len(totals):,} lists would need audit_budget={totals[-1]}."
    return plan


def _views(qid: str, size: int, best: int, settings: EvaluationSettings) -> list[View]:
    original = tuple(range(size))
    others = [index for index in original if index != best]
    moved = [(*others[:position], best, *others[position:]) for position in original]
    random = np.random.default_rng([settings.seed, *qid.encode()])
    shuffles = [tuple(random.permutation(size).tolist()) for _ in range(settings.audit_shuffles)]
    return [original, original[::-1], *moved, *shuffles]


def _undo(view: View, ranked: Ranked) -> Ranked:
    scores = {view[index]: score for index, score in ranked.model_scores.items()}
    return Ranked([view[index] for index in ranked.order], ranked.scores, scores)
