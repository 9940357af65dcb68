"""Scorers with known behaviour, and lists for them to rank."""

import random
from functools import cache

from hypothesis import strategies as st

from lightning_rerank.ranking.method import Method
from lightning_rerank.settings.run import ScheduleSettings
from tests import tiny


def oracle(ranking):
    return ranking.labels


def by_position(ranking):
    return [-float(position) for position in range(len(ranking))]


def erratic(ranking):
    """Any change to a prompt changes all its scores, and many of them tie."""
    rng = random.Random(repr([candidate.text for candidate in ranking.candidates]))
    return [float(rng.randrange(4)) for _ in ranking.candidates]


class Recorded:
    """Scores lists one by one, and keeps those of each call."""

    def __init__(self, score=oracle):
        self.score = score
        self.calls = []

    def __call__(self, lists):
        self.calls.append(lists)
        return list(map(self.score, lists))

    @property
    def prompts(self):
        return [ranking for lists in self.calls for ranking in lists]


@cache
def scorer_settings(name):
    return tiny.settings(f"scorer={name}").scorer


def method(name="auto", *, scorer="first", trained=None, seed=0, layout=None, **keys):
    return Method(ScheduleSettings(name, **keys), layout or scorer_settings(scorer), trained, seed)


def labelled(values):
    return tiny.ranking([f"passage {value}" for value in values], list(values))


def labels_of(ranking, ranked):
    return ranking.take(ranked.order).labels


def permutations(longest):
    return st.integers(0, longest).flatmap(lambda length: st.permutations(range(length)))


@st.composite
def schedule_keys(draw):
    window = draw(st.integers(2, 25))
    sorts = st.lists(st.sampled_from(["heap", "bubble", "tournament"]), min_size=1, unique=True)
    return {
        "window": window,
        "step": draw(st.integers(1, window - 1)),
        "settle": draw(st.integers(1, 12)),
        "group": draw(st.integers(2, 8)),
        "sorts": tuple(draw(sorts)),
    }


SCHEDULES = ["single", "window", "tournament", "pairwise"]
AGGREGATES = ["kemeny", "borda", "rrf", "mean"]
