"""Lists from the rows of a table. A query's rows need not be together."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from msgspec.structs import replace

from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import (
    MAX_CANDIDATES,
    contrasted,
    in_neutral_order,
    is_in_label_order,
    numbered,
)
from lightning_rerank.data.readers.collection import open_corpus
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.parts import Part, Shape
from lightning_rerank.data.readers.runs import Texts
from lightning_rerank.data.readers.spool import Spool
from lightning_rerank.errors import InputError

_SAMPLE = 200  # Lists that show what kind of table this is.
_LABELLED = (Shape.PAIRS, Shape.ARRAYS, Shape.IDS)
_PRINTED_LIST = re.compile(r"""\[(['"].*['"])?]""", re.DOTALL)

_SCALE = {halves / 2 for halves in range(2, 21)}


def table_lists(
    parts: Iterable[tuple[str, Part]], options: ReadOptions, report: Report
) -> Iterator[RankingList]:
    scale, docids = Scale(), set[str]()

    def noted() -> Iterator[tuple[str, Part]]:
        for key, part in parts:
            if part.shape in _LABELLED:
                scale.add(part.ranking.candidates)
            if part.lacks_texts:
                docids.update(each.docid for each in part.ranking.candidates)
            yield key, part

    with closing(Spool(noted(), Part)) as spool, closing(Texts(docids, options, report)) as texts:
        sample = [_joined(spool[key]) for key in islice(spool, _SAMPLE)]
        _refuse_other_readings(sample, options, report)
        in_label_order = [shape for shape in _LABELLED if _is_sorted(sample, shape)]
        sample.clear()
        lowest = scale.lowest_rating(report)
        for key in spool:
            part = _joined(spool[key])
            ranking = texts.fill(part.ranking, passages=part.lacks_texts)
            found = ranking.candidates
            if lowest and part.shape in _LABELLED:
                found = tuple(replace(c, label=c.label and c.label - lowest) for c in found)
            found = _ordered(found, part.shape, part.shape in in_label_order, report.notes)
            yield replace(ranking, candidates=found)


def _joined(parts: Iterator[Part]) -> Part:
    whole = next(parts)
    first, candidates = whole.ranking, list(whole.ranking.candidates)
    for part in parts:
        if (other := part.ranking).query not in (first.query, ""):
            raise InputError(
                f"{other.origin}: qid {other.qid!r} has the query {other.query[:60]!r}, "
                f"but {first.query[:60]!r} in {first.origin}"
            )
        if part.shape > whole.shape:
            whole.shape = part.shape
        candidates += other.candidates
        # Triples repeat their positive, so they need twice the room until they are merged.
        if len(candidates) > MAX_CANDIDATES * 2:
            candidates = _distinct(candidates) if whole.shape == Shape.SIDES else candidates
            if len(candidates) > MAX_CANDIDATES:
                break  # It will be refused.
    if whole.shape == Shape.PAIRS and len(candidates) == 1 and not candidates[0].text:
        raise InputError(f"{first.origin}: {first.query!r} has no passage. Is it a row of totals?")
    whole.ranking = replace(first, candidates=tuple(candidates))
    return whole


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    return list({(c.docid, c.text, c.title, c.label): c for c in candidates}.values())


def _refuse_other_readings(sample: list[Part], options: ReadOptions, report: Report) -> None:
    with_texts = [part.ranking for part in sample if not part.lacks_texts]
    if {c.passage for each in with_texts for c in each.candidates} == {""}:
        raise InputError(f"{report.path}: its passages are all empty")
    lists = [part.ranking.candidates for part in sample if part.shape in (Shape.PAIRS, Shape.IDS)]
    if sum(map(_is_disputed, lists)) > len(lists) / 2:
        raise InputError(
            f"{report.path}: most queries have a passage with two different labels, as in a click "
            "log or with several judges. Give each passage one label for its query"
        )
    refuse_other_than_texts(with_texts, options, report)


def refuse_other_than_texts(lists: list[RankingList], options: ReadOptions, report: Report) -> None:
    """Unless the user has named the passages' column."""
    texts = [each.passage for ranking in lists for each in ranking.candidates]
    if not texts or options.columns.keys() & {"passage", "positive"}:
        return
    as_texts = "If they are texts, name them with data.columns.passage or data.columns.positive"
    if _may_be_ids(texts, [ranking.query for ranking in lists], options):
        raise InputError(
            f"{report.path}: its passages may be ids in data.corpus. If so, name them with "
            "data.columns.docid=NAME, or with data.columns.positive_id=NAME and "
            f"data.columns.negative_id=NAME. {as_texts}"
        )
    if all(any(_PRINTED_LIST.fullmatch(c.text) for c in each.candidates) for each in lists):
        raise InputError(
            f"{report.path}: its cells may be lists of passages, printed as text. If so, save "
            f"it as JSON Lines or Parquet. {as_texts}"
        )


def _may_be_ids(texts: list[str], queries: list[str], options: ReadOptions) -> bool:
    if all(each.isdigit() for each in texts + queries):
        return True
    # Prose is spared the walk through the corpus.
    corpus = None if any(" " in each for each in texts) else open_corpus(None, options)
    return bool(corpus and not set(texts).isdisjoint(each.docid for each in corpus()))


def _is_disputed(candidates: Iterable[Candidate]) -> bool:
    judged = {(c.docid, c.passage, c.label) for c in candidates if c.label is not None}
    return len({each[:2] for each in judged}) < len(judged)


def _is_sorted(sample: list[Part], shape: Shape) -> bool:
    """A few pairs are often sorted by chance, but tools write the other shapes best first."""
    lists = (part.ranking for part in sample if part.shape == shape)
    unscored = (each for each in lists if all(c.score is None for c in each.candidates))
    return is_in_label_order(unscored) if shape == Shape.PAIRS else is_in_label_order(unscored, 1)


def _ordered(
    candidates: tuple[Candidate, ...], shape: Shape, is_sorted: bool, notes: Counter[str]
) -> tuple[Candidate, ...]:
    if shape == Shape.FINISHED:
        return candidates
    if shape == Shape.SIDES:
        return contrasted(_distinct(candidates), notes)
    if shape == Shape.IDS and all(each.score is not None for each in candidates):
        return tuple(sorted(candidates, key=lambda each: -(each.score or 0)))
    # Tools that score a list put its positive first, whatever the scores.
    if shape == Shape.ARRAYS and all(
        each.teacher_score is not None and each.score is None for each in candidates
    ):
        return in_neutral_order(candidates)
    if is_sorted:
        notes["lists are put in a neutral order, as the table is sorted by label"] += 1
        return in_neutral_order(candidates)
    return numbered(candidates)


class Scale:
    """The labels of a whole table."""

    def __init__(self) -> None:
        self._labels: set[float] = set()

    def add(self, candidates: Iterable[Candidate]) -> None:
        self._labels.update([each.label for each in candidates if each.label is not None])
        if len(self._labels) > 10 * len(_SCALE):  # Enough are kept to show that they are no stars.
            self._labels = set(sorted(self._labels)[: 2 * len(_SCALE)])

    def lowest_rating(self, report: Report) -> float:
        """What to take from each label to make it a grade."""
        labels, roles = self._labels, report.roles
        if not labels or "gain" in roles:
            return 0
        if "rating" in roles and any("." not in name for name in roles.get("label", ())):
            raise InputError(f"{report.path}: it has both ratings and labels; give each a file")
        [name, *_] = roles.get("rating") or roles.get("label") or ["label"]
        may_be_ratings = len(labels) > 1 and min(labels) == 1 and labels <= _SCALE
        if "rating" in roles or (may_be_ratings and max(labels) >= 4):
            if lowest := min(max(min(labels), 0), 1):
                report.warn(
                    f"{report.path}: {name!r} holds ratings, so {lowest:g} becomes grade 0, which "
                    "is no answer. To take its numbers as they stand, give it the role gain."
                )
            return lowest
        if len(labels) > 1 and min(labels) >= 1 and max(labels) <= max(_SCALE):
            report.warn(
                f"{report.path}: {name!r} runs from {min(labels):g} to {max(labels):g}, so every "
                "passage is an answer. If 1 means that it is none, give the column the role rating."
            )
        return 0
