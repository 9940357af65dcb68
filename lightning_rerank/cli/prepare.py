"""The `prepare` command."""

import argparse
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import rich

from lightning_rerank.errors import InputError
from lightning_rerank.preparation.folder import claimed
from lightning_rerank.preparation.options import Mining, Options
from lightning_rerank.preparation.pipeline import DEFAULT_VAL_SHARE, prepare
from lightning_rerank.preparation.summary import as_table
from lightning_rerank.settings.base import Precision

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    given = vars(make_parser().parse_args(arguments))
    folder, overwrite = given.pop("output").expanduser(), given.pop("overwrite")
    given["columns"] = dict(given["columns"])
    mining = Mining(**{key: given.pop(key) for key in Mining.__struct_fields__})
    options = Options(**given, mining=mining)
    if not (options.input or options.corpus):
        raise InputError("name an INPUT, or give --topics and --corpus")
    if options.teacher_runs and not options.teacher:
        raise InputError("--teacher-runs needs --teacher")
    if mining.skip >= mining.depth:
        raise InputError(f"--skip {mining.skip} leaves no negative within --depth {mining.depth}")
    inputs = options.input, options.topics, options.corpus, options.qrels
    with claimed(folder, inputs, overwrite=overwrite):
        try:
            summary = prepare(options, folder)
        except InputError as error:
            raise InputError(_with_our_flags(str(error))) from None
    _report(summary, options, folder)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lightning-rerank prepare",
        description="Turn lists, pairs or a collection into training, validation and test lists.",
    )
    count, whole, share = _between(int, 1), _between(int, 0), _between(float, 0, 1)

    add = partial(_add, parser.add_argument_group("files"))
    add("input", "INPUT", "anything that data.train takes, or a BEIR folder", nargs="?")
    add("-o --output", "DIR", "the folder to write", type=Path, required=True)
    add("--overwrite", None, "replace the lists that are there", action="store_true")
    add("--topics", "FILE", "the queries of a run, or queries to mine for")
    add("--corpus", "FILE", "the passages of a run, or passages to mine")
    add("--qrels", "FILE", "judgements, in place of the input's own")
    naming = "the name of a column or a key; may be repeated"
    add("--column", "ROLE=NAME", naming, type=_column, action="append", dest="columns", default=[])
    add("--limit", "N", "only the first N queries of each part of the input", type=count)

    usual = Mining()
    add = partial(_add, parser.add_argument_group("mining, which a collection always gets"))
    add("--mine", None, "replace the input's candidates with BM25's", action="store_true")
    add("--depth", "N", "passages that BM25 returns", type=count, default=usual.depth)
    add("--negatives", "N", "negatives in a training list", type=count, default=usual.negatives)
    add("--skip", "N", "take no negative from the top N", type=whole, default=usual.skip)
    add("--no-guard", None, "keep likely false negatives", action="store_false", dest="guard")

    add = partial(_add, parser.add_argument_group("labelling"))
    add("--teacher", "MODEL", "a cross-encoder's hub name or folder, or a run's model folder")
    instead = "drop the training lists' judgements, so that the teacher's scores are learned"
    add("--teacher-only", None, instead, action="store_true")
    add("--grades", "N", "the same, with those scores cut into N grades", type=_between(int, 2))
    runs = "also write its ranking of the validation and test lists, for evaluate's baseline="
    add("--teacher-runs", None, runs, action="store_true")
    add("--device", None, "the teacher's", default="auto", choices=["auto", "cpu", "cuda", "mps"])
    add("--precision", None, "the teacher's", default="auto", choices=get_args(Precision))

    add = partial(_add, parser.add_argument_group("splitting"))
    add("--val", "SHARE", f"of the queries (default: {DEFAULT_VAL_SHARE})", type=share)
    add("--test", "SHARE", "of the queries (default: 0)", type=share)
    add("--split-by", "KEY", "query, answer, or a field: what stays on one side", default="query")
    add("--seed", "N", "another one gives another split", type=whole, default=0)

    add = partial(_add, parser.add_argument_group("summary"))
    add("--tokenizer", "MODEL", "counts the tokens", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--max-passage-tokens", "N", "show the share that this limit would cut", type=count)
    return parser


def _add(group: Any, flags: str, metavar: str | None, meaning: str, **options: Any) -> None:
    if metavar:
        options["metavar"] = metavar
    if options.get("default"):
        meaning += " (default: %(default)s)"
    group.add_argument(*flags.split(), help=meaning, **options)


def _between(kind: type, low: float, high: float = float("inf")) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low <= kind(text) <= high:
            limits = f"at least {low}" if high == float("inf") else f"between {low} and {high}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return kind(text)

    return number


def _column(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"must be like query=Question, not {text}")
    return role, name


def _with_our_flags(message: str) -> str:
    """The readers and the model's loader name their settings as `train` spells them."""
    for key in ("topics", "corpus", "qrels"):
        message = message.replace(f"data.{key}=", f"--{key} ").replace(f"data.{key}", f"--{key}")
    message = message.replace("data.columns.", "--column ").replace("data.columns", "--column")
    message = message.replace("trainer.accelerator=", "--device ")
    return message.replace("trainer.precision=", "--precision ")


def _report(summary: dict[str, Any], options: Options, folder: Path) -> None:
    rich.print(as_table(summary["sides"], options.max_passage_tokens))
    for change, count in summary["changes"].items():
        print(f"{change}: {count:,}.")
    for pair, shared in summary["shared_answers"].items():
        first, second = pair.split("/")
        print(
            f"Answers in both {first} and {second}: {shared['answers']:,}, "
            f"for {shared['queries']:,} of the {second} queries."
        )
    if "train" in summary["sides"] and not summary["sides"]["train"]["lists_with_signal"]:
        log.warning(
            "No training list has labels that differ. Add --teacher or --qrels or, if each passage "
            "answers its query, --mine --column positive=NAME."
        )
    log.info(f"Saved in {folder}")
