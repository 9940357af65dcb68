"""The folder that `prepare` writes."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.trec import run_lines
from lightning_rerank.disk import Draft, Ledger, locked, publish, scratch
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.splitting import Sides
from lightning_rerank.preparation.summary import is_model_labelled

TEACHER_SCORES = "teacher-scores.sqlite"
# Training takes one file for all sides. Evaluation asks after judged queries that have no list.
_QRELS = {"qrels.tsv": ("train", "val", "test"), "test-qrels.tsv": ("test",)}
_RUNS = {"val": "val-teacher.trec", "test": "test-teacher.trec"}
_SUMMARY = "summary.json"
_RESULTS = (_SUMMARY, "train.jsonl", "val.jsonl", "test.jsonl", *_QRELS, *_RUNS.values())


class _Summary(msgspec.Struct):
    sides: dict[str, Any]
    shared_answers: dict[str, Any]


@contextmanager
def claimed(folder: Path, inputs: Iterable[str | None], *, overwrite: bool) -> Iterator[None]:
    """Holds the folder for this process, if writing to it would lose nothing unasked."""
    results = {(folder / name).resolve() for name in _RESULTS}
    for path in filter(None, inputs):
        if Path(path).expanduser().resolve() in results:
            raise InputError(f"{path} would be replaced by the result: choose another --output")
    with locked(folder):
        ledger = _ledger(folder)
        ledger.check(_RESULTS)
        if (found := ledger.files()) and not (overwrite or ledger.is_half_written):
            raise InputError(
                f"{folder} already holds {', '.join(sorted(found))}. "
                "Choose another --output, or replace them with --overwrite."
            )
        yield


def write(
    folder: Path,
    sides: Sides,
    qrels: Qrels,
    teachers: Mapping[str, str],
    runs: Mapping[str, Run],
    summary: dict[str, Any],
) -> None:
    """`teachers` names the model that labelled a side. No earlier result is left among the new."""
    files = {f"{name}.jsonl": _lines(lists, teachers.get(name)) for name, lists in sides.items()}
    for name, covered in _QRELS.items():
        qids = (ranking.qid for side in covered for ranking in sides.get(side, ()))
        if judged := {qid: qrels[qid] for qid in qids if qid in qrels}:
            files[name] = _qrels_lines(judged)
    for name, run in runs.items():
        files[_RUNS[name]] = map(str.encode, run_lines(run, "teacher"))
    files[_SUMMARY] = iter([msgspec.json.format(msgspec.json.encode(summary))])
    with scratch(folder) as draft:
        for name, lines in files.items():
            with (draft / name).open("wb") as file:
                file.writelines(line + b"\n" for line in lines)
        publish({_ledger(folder): Draft(draft, _RESULTS)}, marker=_SUMMARY)


def _ledger(folder: Path) -> Ledger:
    return Ledger(folder, "prepare", _recognise)


def _recognise(folder: Path) -> list[str]:
    """The results in a folder that has no ledger, as far as its summary implies them."""
    try:
        sides = msgspec.json.decode((folder / _SUMMARY).read_bytes(), type=_Summary).sides
    except (OSError, msgspec.DecodeError):
        return []
    qrels = [name for name, covered in _QRELS.items() if sides.keys() & covered]
    runs = [name for side, name in _RUNS.items() if side in sides]
    named = {_SUMMARY, *(f"{side}.jsonl" for side in sides), *qrels, *runs}
    return [name for name in _RESULTS if name in named]


def _lines(lists: Iterable[RankingList], teacher: str | None) -> Iterator[bytes]:
    for ranking in lists:
        record = {
            "qid": ranking.qid,
            "query": ranking.query,
            "instruction": ranking.instruction,
            "segment": ranking.segment,
            "model_labelled": is_model_labelled(ranking) or None,
            "teacher": teacher,
            "candidates": [_given(msgspec.structs.asdict(each)) for each in ranking.candidates],
        }
        yield msgspec.json.encode(_given(record))


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    required = ("text", "docid")
    return {k: v for k, v in fields.items() if k in required or v not in (None, "")}


def _qrels_lines(qrels: Qrels) -> Iterator[bytes]:
    """BEIR's layout, as TREC's cannot hold an id with a space."""
    yield b"query-id\tcorpus-id\tscore"
    for qid, labels in qrels.items():
        for docid, label in labels.items():
            yield f"{qid}\t{docid}\t{str(label).removesuffix('.0')}".encode()
