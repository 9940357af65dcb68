"""TREC qrels and runs, the formats in which judgements and rankings are exchanged."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import isfinite, isnan
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from lightning_rerank.data.files.columns import DOCID, LABEL, QID, Chosen, Report, Schema
from lightning_rerank.data.files.grids import Row, UnknownColumns, grid_rows
from lightning_rerank.data.files.headers import run_layouts
from lightning_rerank.data.files.records import open_records
from lightning_rerank.data.files.rows import read_rows
from lightning_rerank.data.files.workbooks import is_workbook
from lightning_rerank.data.lines import locate, read_lines
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.errors import InputError

Item = TypeVar("Item", bound=Row | RankingList)

RUN_COLUMNS = {"qid": ["1"], "docid": ["3"], "score": ["5"]}
_IDS = {"qid": (*QID, "query", "topic"), "docid": (*DOCID, "doc", "document")}
_QRELS = Schema({**_IDS, "label": (*LABEL, "score")}, required=[("qid",), ("docid",), ("label",)])
_RUN = Schema(
    {**_IDS, "rank": ["rank"], "score": ["score"]},
    required=[("qid",), ("docid",), ("score", "rank")],
    layouts=run_layouts,
)
_NO_GRADES = re.compile(r"rank|position|click|stars?\b", re.IGNORECASE)
_JUDGEMENT = re.compile(r"(\S+\s+){3}[-+.\d]+$")
_RESULT = re.compile(r"\S+\s+(Q0|0)\s+\S+\s+\d+\s+[-+.,\de]+\s+\S", re.IGNORECASE)


def read_qrels(path: str | Path, *, quiet: bool = False) -> Qrels:
    """Read TREC's `qid iteration docid label`, or a table with a header, such as BEIR's."""
    qrels: Qrels = {}
    report = Report(str(path), quiet=quiet)
    for origin, qid, docid, label in _judgements(str(path), report):
        if (earlier := qrels.setdefault(qid, {}).setdefault(docid, label)) != label:
            raise InputError(
                f"{origin}: docid {docid!r} of qid {qid!r} has two labels, "
                f"{earlier:g} and {label:g}"
            )
    if not qrels:
        raise InputError(f"{path}: no judgements below the header")
    labels = [label for each in qrels.values() for label in each.values()]
    report.summarise(queries=len(qrels), judgements=len(labels), answers=sum(y > 0 for y in labels))
    return qrels


def read_run(path: str | Path) -> Run:
    """Read `qid Q0 docid rank score tag`, or a table of ids with a rank or a score.

    As in trec_eval, the scores rank where there are any.
    """
    run: Run = {}
    report = Report(str(path))
    for origin, (qid, docid, score) in _results(str(path), report):
        scores = run.setdefault(qid, {})
        if docid in scores:
            raise InputError(f"{origin}: duplicate docid {docid!r} for qid {qid!r}")
        scores[docid] = score
    report.summarise(lists=len(run), candidates=sum(map(len, run.values())))
    return run


def scored(items: Iterable[Item]) -> Iterator[Item]:
    """Rows with a rank and no score get one from it. Where they have both, those must agree."""
    above: dict = {}
    for item in items:
        if not isinstance(item, RankingList) and (rank := item[1].get("rank")) is not None:
            origin, row = item
            if (score := row.setdefault("score", -rank)) is None:
                raise InputError(f"{origin}: it has a rank, but its score is missing")
            is_same = above and all(row.get(k) == above.get(k) for k in ("qid", "query"))
            if is_same and (rank - above["rank"]) * (score - above["score"]) > 0:
                raise InputError(
                    f"{origin}: the ranks and the scores give different orders. Keep one of "
                    "those columns, under the name `rank` if lower is better, or else `score`"
                )
            above = row
        yield item


def stream_run(path: str | Path) -> Iterator[tuple[int, tuple[str, str, float]]]:
    """Each line's number, with its qid, docid and score."""
    for number, line in read_lines(path):
        try:
            yield number, _parse_result(line)
        except InputError as error:
            raise InputError(f"{locate(path, number)}: {error}") from None


def is_run(path: str | Path) -> bool:
    return not is_workbook(str(path)) and bool(_RESULT.match(next(read_lines(path))[1]))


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


def _table(
    path: str, schema: Schema, trec_line: re.Pattern[str], report: Report
) -> Iterator[Row] | None:
    """None for text in TREC's layout or in no other, which is then held to TREC's."""
    if open_records(path, "test") or is_workbook(path):
        return read_rows(path, schema, report, "test")
    if not trec_line.match(next(read_lines(path))[1]):
        with suppress(UnknownColumns):
            return grid_rows(path, schema, {}, report)
    return None


def _results(path: str, report: Report) -> Iterator[tuple[str, tuple[str, str, float]]]:
    if (rows := _table(path, _RUN, _RESULT, report)) is None:
        report.restart(RUN_COLUMNS)
        yield from ((locate(path, number), result) for number, result in stream_run(path))
    for origin, row in scored(rows or ()):
        if not (row["qid"] and row["docid"]) or row.get("score") is None:
            raise InputError(f"{origin}: expected a qid, a docid, and a rank or a score")
        yield origin, (row["qid"], row["docid"], row["score"])


def _judgements(path: str, report: Report) -> Iterator[tuple[str, str, str, float]]:
    if (rows := _table(path, _QRELS, _JUDGEMENT, report)) is None and (own := _own_names(path)):
        rows = grid_rows(path, _QRELS, own, report)
    if rows is None:
        report.restart({"qid": ["1"], "docid": ["3"], "label": ["4"]})
        for number, line in read_lines(path):
            try:
                yield locate(path, number), *_parse_judgement(line)
            except InputError as error:
                raise InputError(f"{locate(path, number)}: {error}") from None
    for origin, row in rows or ():
        if not (row["qid"] and row["docid"]) or row["label"] is None:
            raise InputError(f"{origin}: expected a qid, a docid and a label")
        yield origin, row["qid"], row["docid"], row["label"]


def _own_names(path: str) -> Chosen:
    """Collections name BEIR's three columns as they like. A name has no digits, and a label has."""
    header = [name.strip() for name in next(read_lines(path))[1].split("\t")]
    if len(header) != 3 or re.search(r"\d", "".join(header)):
        return {}
    own = dict(zip(_QRELS.names, header, strict=True))
    is_reordered = any([own[role]] != names for role, names in _QRELS.match(header, {}).items())
    if is_reordered or _NO_GRADES.search(own["label"]):
        raise InputError(
            f"{path}: {header} may not be a qid, a docid and a grade that is 0 for no answer. "
            "If it holds those, name them `qid`, `docid` and `label`"
        )
    return own


def _parse_judgement(line: str) -> tuple[str, str, float]:
    if len(columns := line.split()) != 4:
        raise InputError(
            "expected 4 columns (qid iteration docid label), or 3 tab-separated ones "
            f"(qid docid label) below a header; found {line[:60]!r}"
        )
    if not isfinite(label := _parse_number(columns[3], "label")):
        raise InputError("label is infinite")
    return columns[0], columns[2], label


def _parse_result(line: str) -> tuple[str, str, float]:
    columns = line.split()
    # A tag may have spaces, but a space in an id shifts a word into the rank's column.
    if len(columns) < 6 or (len(columns) > 6 and not columns[3].isdigit()):
        raise InputError(
            "expected 6 columns (qid Q0 docid rank score tag), or 3 in every line (qid docid, and "
            f"a rank or a score); found {line[:60]!r}"
        )
    return columns[0], columns[2], _parse_number(columns[4], "score")


def _parse_number(text: str, key: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise InputError(f"{key} {text!r} is not a number") from None
    if isnan(value):
        raise InputError(f"{key} is NaN")
    return value
