"""The steps of `prepare` in order: read, split, mine, label, describe and write."""

import logging
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from lightning_rerank.data import self_matches
from lightning_rerank.data.bm25 import Bm25
from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.data.trec import check_run_ids
from lightning_rerank.errors import InputError
from lightning_rerank.preparation import folder as files
from lightning_rerank.preparation import splitting, teacher_labels
from lightning_rerank.preparation.mining import Known, Miner, check_coverage
from lightning_rerank.preparation.options import Mining, Options
from lightning_rerank.preparation.source import read_field, read_source
from lightning_rerank.preparation.splitting import Sides, Ties
from lightning_rerank.preparation.summary import describe, token_counter

DEFAULT_VAL_SHARE = 0.1

log = logging.getLogger(__name__)


def prepare(options: Options, folder: Path) -> dict[str, Any]:
    """Writes the lists, their qrels and the summary, which it returns."""
    source = read_source(options)
    if source.corpus is None and options.mining != Mining():
        raise InputError("--depth, --negatives, --skip and --no-guard need --mine on this input")
    if options.relabels and source.corpus is not None and not options.teacher:
        raise InputError("mined lists have no teacher's scores: add --teacher")
    changes: Counter[str] = Counter()
    sides = _split(source.sides, options, changes)
    if source.corpus is None:
        sides = _without_self_matches(sides, source.qrels, changes)
    to_rank = [name for name in sides if name != "train" and options.teacher_runs]
    if options.teacher_runs and not to_rank:
        raise InputError("--teacher-runs has no validation or test lists: add --val or --test")
    count_tokens = token_counter(options.tokenizer)  # A wrong name fails before the slow steps.
    teacher = None
    if options.teacher:
        from lightning_rerank.preparation.teacher import load_teacher

        teacher = load_teacher(options.teacher, options.device, options.precision)
    shared = splitting.shared_answers(sides)  # Before mining, which misses some answers.
    # A teacher's scores must not stand in for judgements where there are any.
    to_label = [name for name, lists in sides.items() if name == "train" or not _judged(lists)]

    miner = None
    if source.corpus is not None:
        log.info(f"Mining {len(source.corpus):,} passages with BM25.")
        # Also from the queries that were left out as repeats.
        known = Known(source.corpus, chain(*source.sides.values()))
        miner = Miner(Bm25(source.corpus.values()), known, options.mining, changes)
        for name, lists in sides.items():
            mine = miner.for_training if name == "train" else miner.first_stage
            sides[name] = list(map(mine, lists))
        check_coverage(sides, source.qrels, source.corpus, options.mining)
    for name in to_rank:
        check_run_ids(sides[name])
    teachers, runs = {}, {}
    if teacher:
        for name in to_label:
            for_grades = name == "train" and options.grades is not None
            ranked = teacher_labels.count_ranked(sides[name], teacher, for_grades=for_grades)
            changes["Lists whose teacher_score is only a rank"] += ranked
        for name in dict.fromkeys([*to_label, *to_rank]):
            labelled = teacher_labels.label(sides[name], teacher, folder / files.TEACHER_SCORES)
            if name in to_rank:
                runs[name] = teacher_labels.teachers_run(labelled)
            if name in to_label:
                sides[name], teachers[name] = labelled, teacher.name
        if miner and "train" in sides and not options.relabels:
            sides["train"] = list(map(miner.without_teachers_favourites, sides["train"]))

    qrels = source.qrels
    if options.relabels and "train" in sides:
        sides["train"] = teacher_labels.from_teacher(sides["train"], options.grades)
        flat = sum(len(set(ranking.labels)) == 1 for ranking in sides["train"])
        changes["Training lists that the teacher gives one label throughout"] += flat
        # With data.qrels, their judgements would come back.
        taught = {ranking.qid for ranking in sides["train"]}
        qrels = {qid: labels for qid, labels in qrels.items() if qid not in taught}

    limit = options.max_passage_tokens
    summary = {
        "sides": {name: describe(lists, count_tokens, limit) for name, lists in sides.items()},
        "shared_answers": shared,
        "changes": dict(+changes),
        "options": msgspec.to_builtins(options),
    }
    files.write(folder, sides, qrels, teachers, runs, summary)
    return summary


def _split(given: Sides, options: Options, changes: Counter[str]) -> Sides:
    """The input's own validation and test queries stay, and the rest are dealt out."""
    shares = {"test": options.test, "val": options.val}
    for name, share in shares.items():
        if share is not None and name in given:
            raise InputError(f"--{name}: the input has {name} queries of its own, which are kept")
    if options.val is None and "val" not in given and options.test != 1:
        shares["val"] = DEFAULT_VAL_SHARE
    if sum(share or 0 for share in shares.values()) > 1:
        raise InputError(f"--val {shares['val']} and --test {shares['test']} add up to over 1")

    sides: Sides = {}
    for name in ("test", "val", "train"):
        held_out = (ranking for lists in sides.values() for ranking in lists)
        sides[name] = splitting.without_queries_of(given.get(name, []), held_out)
        repeated = len(given.get(name, [])) - len(sides[name])
        changes[f"Queries of {name} that repeat a held-out one, left out"] += repeated
    if pool := sides.pop("train"):
        wanted = {name: share for name, share in shares.items() if share}
        sides |= splitting.split(pool, wanted, _ties(options), options.seed)
    return {name: sides[name] for name in ("train", "val", "test") if sides.get(name)}


def _ties(options: Options) -> Ties:
    if options.split_by == "query":
        return lambda ranking: ()
    if options.split_by == "answer":
        return splitting.answers_of
    values = read_field(options, options.split_by)
    return lambda ranking: [values[ranking.qid]]


def _without_self_matches(sides: Sides, qrels: Qrels, changes: Counter[str]) -> Sides:
    qids = self_matches.in_lists(chain(*sides.values()), qrels)
    changes["Candidates that are their own query, left out"] += len(qids)
    return {name: self_matches.lists_without(own, qids) for name, own in sides.items()}


def _judged(lists: list[RankingList]) -> bool:
    return any(each.label is not None for ranking in lists for each in ranking.candidates)
