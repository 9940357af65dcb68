"""A whole way of ranking: a schedule, self-consistency over it, and long documents."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.ranking.consistency import aggregate, draw_shuffles
from lightning_rerank.ranking.documents import Documents, Splitter
from lightning_rerank.ranking.driver import Query, Ranked, ScoreLists, Task, drive
from lightning_rerank.ranking.protocol import Schedule
from lightning_rerank.ranking.schedules import SinglePass, choose_schedule
from lightning_rerank.scorers import Scorer
from lightning_rerank.settings.run import ScheduleSettings


class Method:
    """It needs no weights. Candidates past `depth` always follow the rest in input order."""

    def __init__(
        self,
        settings: ScheduleSettings,
        scorer: Scorer,
        trained_list_size: int | None,
        seed: int = 0,
    ) -> None:
        """Unless `scorer` is a model's own, it cannot split documents or check that prompts fit."""
        self.settings = settings
        self._scorer = scorer
        self._trained_list_size = trained_list_size
        self.seed = seed
        self._order_matters = not scorer.order_free
        self._schedule = choose_schedule(settings, scorer, trained_list_size)
        self._one_set = not self._order_matters and isinstance(self._schedule, SinglePass)
        self._splitter = None
        if settings.max_passages > 1:
            if not scorer.is_bound:
                raise InputError("schedule.max_passages needs a model, to split on its tokens")
            self._splitter = Splitter(scorer, settings.max_passages)

    @property
    def order_free(self) -> bool:
        """Whether every input order of the top `depth` gives the same result by construction."""
        return self._one_set or self.settings.shuffles > 0

    def rerank(
        self, lists: Sequence[RankingList], score: ScoreLists, depth: int | None = None
    ) -> list[Ranked]:
        return drive((self._aggregated(ranking, depth) for ranking in lists), score)

    def rank_shuffles(
        self, lists: Sequence[RankingList], score: ScoreLists, depth: int | None = None
    ) -> list[list[Ranked]]:
        """For each list, the rankings that `rerank` aggregates. Fewer shuffles give a prefix."""
        return drive((self._singles(ranking, depth) for ranking in lists), score)

    def count_prompts(self, lists: Sequence[RankingList], depth: int | None = None) -> int:
        """An upper bound: a sub-list that comes up again is not scored again."""
        return sum(self._prompts(ranking, depth) for ranking in lists)

    def width(self, length: int) -> int:
        """The most passages in one prompt, for a list of `length` documents."""
        return self._schedule.width(length * self.settings.max_passages)

    def check(self, lists: Sequence[RankingList], depth: int | None = None) -> None:
        """Raises InputError if a prompt might not fit the model."""
        if self._scorer.is_bound:
            shown = [self._plan(ranking, depth)[0].passages for ranking in lists]
            self._scorer.check(shown, self._schedule.width(max(map(len, shown), default=0)))

    def split(self, document: Candidate) -> list[Candidate]:
        """The passages that stand for it in a prompt."""
        return self._splitter(document) if self._splitter else [document]

    def _aggregated(self, ranking: RankingList, depth: int | None) -> Task[Ranked]:
        singles = yield from self._singles(ranking, depth)
        return aggregate(ranking, singles, self.settings.aggregate)

    def _singles(self, ranking: RankingList, depth: int | None) -> Task[list[Ranked]]:
        documents, schedule = self._plan(ranking, depth)
        shuffles = draw_shuffles(len(documents.passages), self.settings.shuffles, self.seed)
        query = Query(documents.passages, order_matters=self._order_matters)
        singles = map(documents.by_best_passage, (yield from query.rank(schedule, shuffles)))
        return [
            each._replace(from_model=False) if self._scorer.only_orders else each
            for each in singles
        ]

    def _prompts(self, ranking: RankingList, depth: int | None) -> int:
        documents, schedule = self._plan(ranking, depth)
        length = len(documents.passages)
        prompts = schedule.prompts(length) * (1 if self._one_set else self.settings.shuffles or 1)
        if (width := schedule.width(length)) > 2:
            return prompts
        return min(prompts, (math.perm if self._order_matters else math.comb)(length, width))

    def _plan(self, ranking: RankingList, depth: int | None) -> tuple[Documents, Schedule]:
        documents = Documents(ranking, depth, self.split)
        settings = replace(self.settings, settle=documents.passages_to_settle(self.settings.settle))
        return documents, choose_schedule(settings, self._scorer, self._trained_list_size)
