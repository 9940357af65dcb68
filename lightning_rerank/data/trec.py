"""TREC qrels and runs, the formats in which judgements and rankings are exchanged."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from math import isfinite, isnan
from pathlib import Path

from msgspec.structs import replace

from lightning_rerank.data.files.columns import DOCID, LABEL, QID, Schema
from lightning_rerank.data.files.records import open_records
from lightning_rerank.data.files.rows import UnknownColumns, read_rows
from lightning_rerank.data.lines import locate, read_lines
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.errors import InputError

_QRELS = Schema(
    {"qid": QID, "docid": DOCID, "label": (*LABEL, "score")},
    required=[("qid", "docid", "label")],
    unnamed=lambda rows: None,
)
_JUDGEMENT = re.compile(r"(\S+\s+){3}[-+.\d]+")
_RESULT = re.compile(r"\S+\s+(Q0|0)\s+\S+\s+\d+\s+[-+.,\de]+\s+\S", re.IGNORECASE)


def read_qrels(path: str | Path) -> Qrels:
    """Read TREC's `qid iteration docid label`, or a table with a header, such as BEIR's."""
    qrels: Qrels = {}
    for origin, qid, docid, label in _judgements(str(path)):
        if (earlier := qrels.setdefault(qid, {}).setdefault(docid, label)) != label:
            raise InputError(
                f"{origin}: docid {docid!r} of qid {qid!r} has two labels, "
                f"{earlier:g} and {label:g}"
            )
    if not qrels:
        raise InputError(f"{path}: no judgements below the header")
    return qrels


def read_run(path: str | Path) -> Run:
    """Read `qid Q0 docid rank score tag`. As in trec_eval, the scores rank, not the ranks."""
    run: Run = {}
    for number, (qid, docid, score) in stream_run(path):
        scores = run.setdefault(qid, {})
        if docid in scores:
            raise InputError(f"{locate(path, number)}: duplicate docid {docid!r} for qid {qid!r}")
        scores[docid] = score
    return run


def stream_run(path: str | Path) -> Iterator[tuple[int, tuple[str, str, float]]]:
    """Each line's number, with its qid, docid and score."""
    for number, line in read_lines(path):
        try:
            yield number, _parse_result(line)
        except InputError as error:
            raise InputError(f"{locate(path, number)}: {error}") from None


def is_run(path: str | Path) -> bool:
    return any(_RESULT.match(line) for _, line in islice(read_lines(path), 1))


def write_run(path: str | Path, run: Run, tag: str = "lightning-rerank") -> None:
    with Path(path).open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in run_lines(run, tag))


def run_lines(run: Run, tag: str) -> Iterator[str]:
    """Each query's documents in the order given, with scores that read back exactly."""
    for qid, scores in run.items():
        for rank, (docid, score) in enumerate(scores.items(), start=1):
            yield f"{qid} Q0 {docid} {rank} {float(score)!r} {tag}"


def check_run_ids(lists: Sequence[RankingList]) -> None:
    """Refuse the ids that would not survive as one column of a run."""
    for ranking in lists:
        docids = (("docid", candidate.docid) for candidate in ranking.candidates)
        for key, value in (("qid", ranking.qid), *docids):
            if value.split() != [value]:
                where = ranking.origin or f"query {ranking.query!r}"
                fault = "has whitespace" if value else "is empty"
                raise InputError(f"{where}: {key} {value!r} {fault}, which a TREC run cannot hold")


def relabel(ranking: RankingList, labels: dict[str, float]) -> RankingList:
    """A candidate that `labels` lacks becomes unjudged."""
    candidates = (replace(each, label=labels.get(each.docid)) for each in ranking.candidates)
    return replace(ranking, candidates=tuple(candidates))


def _judgements(path: str) -> Iterator[tuple[str, str, str, float]]:
    opened = open_records(path, "test")
    if opened or not _JUDGEMENT.fullmatch(next(read_lines(path))[1]):
        try:
            for origin, row in read_rows(path, opened, _QRELS, {}):
                if not (row["qid"] and row["docid"]) or row["label"] is None:
                    raise InputError(f"{origin}: expected a qid, a docid and a label")
                yield origin, row["qid"], row["docid"], row["label"]
            return
        except UnknownColumns:
            if opened:
                raise
    beir = False
    for index, (number, line) in enumerate(read_lines(path)):
        if index == 0 and (beir := _is_other_header(line)):
            continue
        try:
            yield locate(path, number), *_parse_judgement(line, beir)
        except InputError as error:
            raise InputError(f"{locate(path, number)}: {error}") from None


def _is_other_header(line: str) -> bool:
    """Collections name the three columns as they like, but a name has no digits and a label has."""
    return line.count("\t") == 2 and not any(character.isdigit() for character in line)


def _parse_judgement(line: str, beir: bool) -> tuple[str, str, float]:
    columns = [column.strip() for column in line.split("\t" if beir else None)]
    if len(columns) != (3 if beir else 4) or not all(columns):
        raise InputError(
            "expected 4 columns (qid iteration docid label), or 3 tab-separated ones "
            f"(qid docid label) below a header; found {line[:60]!r}"
        )
    label = _parse_number(columns[-1], "label")
    if not isfinite(label):
        raise InputError("label is infinite")
    return columns[0], columns[-2], label


def _parse_result(line: str) -> tuple[str, str, float]:
    columns = line.split()
    # A tag may have spaces, but a space in an id shifts a word into the rank's column.
    if len(columns) < 6 or (len(columns) > 6 and not columns[3].isdigit()):
        raise InputError(f"expected 6 columns (qid Q0 docid rank score tag); found {line[:60]!r}")
    return columns[0], columns[2], _parse_number(columns[4], "score")


def _parse_number(text: str, key: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"{key} {text!r} is not a number") from None
    if isnan(value):
        raise InputError(f"{key} is NaN")
    return value
