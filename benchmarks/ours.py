"""lightning-rerank, through the commands and the class that users call."""

import tempfile
from typing import Any

from benchmarks.cases import Job
from benchmarks.clock import Clock
from benchmarks.inputs import write_lists
from lightning_rerank.cli.main import run

_TRAINED_SIZE = 0.006  # About the standard deviation of LoRA's B after one epoch of SelQA.


def train(job: Job, clock: Clock, scorer: str, overrides: tuple[str, ...] = ()) -> None:
    """A lap runs from the start of one step of `train.py` to the start of the next."""
    from lightning_rerank.module import RerankerModule

    def next_lap(*_: Any) -> None:
        clock.stop()
        clock.start()

    RerankerModule.on_train_batch_start = next_lap  # type: ignore[assignment]
    files = [f"data.{split}={job.lists_file}" for split in ("train", "val")]
    files.append("data.overlap=allow")  # It never gets as far as validating.
    endless = ["trainer.max_steps=1000", "validate_every=1000", "checkpoint_every=1000"]
    _command("train", job, *job.overrides(scorer), *files, *endless, *overrides)


def evaluate(job: Job, clock: Clock, scorer: str) -> None:
    """A lap runs from when `evaluate.py` has loaded its model to its end, with no report."""
    from lightning_rerank.scorers.blueprint import Blueprint

    load = Blueprint.for_inference

    def load_then_start(*args: Any, **kwargs: Any) -> Any:
        loaded = load(*args, **kwargs)
        clock.start()
        return loaded

    Blueprint.for_inference = load_then_start  # type: ignore[method-assign]
    test, checkpoint = job.folder / f"{scorer}.jsonl", job.folder / scorer
    for lists in job.rounds():
        write_lists(test, lists)
        _command(
            "evaluate",
            job,
            f"checkpoint={checkpoint}",
            f"data.test={test}",
            "report=false",
            *job.hardware_overrides,
        )
        clock.stop()


def rank(job: Job, clock: Clock, scorer: str) -> None:
    """One `Reranker.rank` call for each list."""
    from lightning_rerank import Reranker

    precision: Any = job.precision
    reranker = Reranker.from_pretrained(job.folder / scorer, device=job.device, precision=precision)
    _rank_each(reranker, job, clock)


def attend(job: Job, clock: Clock) -> None:
    """With every head, and all three passes."""
    from lightning_rerank import Reranker

    options: Any = {"device": job.device, "precision": job.precision, "schedule": "single"}
    limit = job.case.passage_tokens
    reranker = Reranker.from_pretrained(
        job.model, scorer="attention", max_passage_tokens=limit, **options
    )
    _rank_each(reranker, job, clock)


def _rank_each(reranker: Any, job: Job, clock: Clock) -> None:
    for lists in job.rounds():
        clock.start()
        for ranking in lists:
            reranker.rank(ranking.query, [candidate.passage for candidate in ranking.candidates])
        clock.stop()


def save_models(job: Job) -> None:
    """Random adapters the size of trained ones, on which it depends whether they merge."""
    import torch
    from msgspec.structs import replace

    from lightning_rerank.model.folder import save_model
    from lightning_rerank.model.hardware import Hardware
    from lightning_rerank.scorers.blueprint import Blueprint

    for scorer in ("first", "set"):
        settings = job.settings(scorer)
        blueprint = Blueprint.from_settings(settings)
        hardware = Hardware.choose("cpu", "bf16-mixed")
        model = blueprint.for_training(settings.model, hardware).backbone.model
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=_TRAINED_SIZE)
        spec = replace(blueprint.spec, adapter=True)
        save_model(job.folder / scorer, model, blueprint.tokenizer, spec)


def _command(name: str, job: Job, *overrides: str) -> None:
    run(name, [*overrides, f"output_dir={tempfile.mkdtemp(dir=job.folder)}"])
