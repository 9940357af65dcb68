"""Runs the cases, and prints a Markdown table for each."""

import argparse
import dataclasses
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks import ours
from benchmarks.cases import CASES, Case, Job
from benchmarks.clock import Lap, compete
from benchmarks.inputs import RANDOM_MODELS, choose_lists, save_random_model, write_lists
from lightning_rerank.cli.process import LEAN_HEAP, set_up_process

Entries = dict[str, tuple[str, dict[str, Any]]]

_LEAN_STOCK = "stock, lean heap"
_SPAWN = multiprocessing.get_context("spawn")


def rivals_of(case: Case, device: str) -> Entries:
    if case.task == "attend":
        return {"three eager passes": ("stock.attend", {})}
    rivals: Entries = {"best stock": (f"stock.{case.task}", {})}
    if case.task == "train" and case.lists_per_round > 1:
        rivals["stock, padded"] = ("stock.train", {"padded": True})
    if case.all_rivals:
        if case.task == "train" and device == "cpu":
            rivals[_LEAN_STOCK] = ("stock.train", {})
        if case.task == "train":
            rivals["peer recipe"] = ("stock.train", {"peer": True})
        rivals["sentence-transformers"] = (f"cross_encoder.{case.task}", {})
    return rivals


def ours_of(case: Case) -> Entries:
    if case.task == "attend":
        return {"attention, Reranker.rank": ("ours.attend", {})}
    interfaces = {"train.py": "train"} if case.task == "train" else {"Reranker.rank": "rank"}
    if case.task == "rank" and case.all_rivals:
        interfaces["evaluate.py"] = "evaluate"
    entries: Entries = {
        f"{scorer}, {interface}": (f"ours.{function}", {"scorer": scorer})
        for scorer in ("first", "set")
        for interface, function in interfaces.items()
    }
    if case.task == "train" and case.all_rivals:
        least = {"scorer": "first", "overrides": ("model.activation_checkpointing=true",)}
        entries["first, least memory"] = ("ours.train", least)
    return entries


def race(job: Job, entries: Entries) -> tuple[dict[str, list[Lap]], dict[str, float]]:
    """Each contestant's laps after one to warm up, taken in turns, and its seconds to start."""
    laps: dict[str, list[Lap]] = {name: [] for name in entries}
    start_up, lanes, processes = {}, {}, []
    try:
        for name, (entry, options) in entries.items():
            began = time.perf_counter()
            lanes[name], theirs = _SPAWN.Pipe()
            processes.append(_SPAWN.Process(target=compete, args=(entry, options, job, theirs)))
            # `train.py` restarts itself with this, which a contestant cannot.
            lean = entry == "ours.train" or name == _LEAN_STOCK
            with patch.dict(os.environ, LEAN_HEAP if lean else {}):
                processes[-1].start()
            theirs.close()
            lanes[name].recv()
            start_up[name] = time.perf_counter() - began
        for _ in range(job.case.rounds + 1):
            for name, lane in lanes.items():
                lane.send("go")
                laps[name].append(lane.recv())
                lane.recv()  # It has prepared its next lap, and is idle again.
    except EOFError:
        raise SystemExit(f"{name} failed:\n{(job.folder / 'output.log').read_text()}") from None
    finally:
        for process in processes:
            process.kill()
            process.join()
    return {name: timed[1:] for name, timed in laps.items()}, start_up


def table(laps: dict[str, list[Lap]], start_up: dict[str, float], rivals: list[str]) -> str:
    def spread(values: list[float]) -> str:
        return f"{median(values):#.3g} ({min(values):#.3g}–{max(values):#.3g})"

    header = [
        "",
        "seconds",
        "peak MB",
        "extra MB",
        "start-up s",
        *(f"× {rival}" for rival in rivals),
    ]
    rows = [header, ["---"] * len(header)]
    for name, own in laps.items():
        ratios = [
            spread(
                [theirs.seconds / lap.seconds for theirs, lap in zip(laps[rival], own, strict=True)]
            )
            for rival in rivals
        ]
        seconds, peak = spread([lap.seconds for lap in own]), max(lap.peak_bytes for lap in own)
        rows.append(
            [
                name,
                seconds,
                f"{peak / 1e6:.0f}",
                f"{(peak - own[0].idle_bytes) / 1e6:.0f}",
                f"{start_up[name]:.0f}",
                *("" if name in rivals else r for r in ratios),
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def apart(function: Callable[..., None], *args: Any) -> None:
    """A child starts with its parent's peak memory, so this process must stay small."""
    with _SPAWN.Pool(1) as pool:
        pool.apply(function, args)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["train", "rank"])
    parser.add_argument("--data", type=Path, help="the collections' folder; else the embedded data")
    parser.add_argument("--model", help=f"a hub name, a folder, or {', '.join(RANDOM_MODELS)}")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["bf16-mixed", "32-true"], default="bf16-mixed")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--lists", type=int, help="for each round")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of contestants' names")
    args = parser.parse_args()
    set_up_process()
    os.environ["TQDM_DISABLE"] = "1"
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # Contestants are killed mid-run.

    with tempfile.TemporaryDirectory() as scratch:
        model = args.model
        if model in RANDOM_MODELS:
            model = str(Path(scratch, "base"))
            apart(save_random_model, args.model, Path(model), args.device)
        for name in args.cases:
            changes = {"rounds": args.rounds, "lists_per_round": args.lists}
            case = dataclasses.replace(CASES[name], **{k: v for k, v in changes.items() if v})
            folder = Path(tempfile.mkdtemp(dir=scratch))
            job = Job(case, model or case.model, args.device, args.precision, folder)
            count = (case.rounds + 2) * case.lists_per_round  # A warm-up, and one never started.
            write_lists(job.lists_file, choose_lists(case, args.data, count))
            if case.task == "rank":
                apart(ours.save_models, job)
            source = case.collection if args.data else "embedded data"
            print(f"\n### {name}: {source}, {args.model or case.model}, {job.precision}")
            rivals, entries = (
                {name: entry for name, entry in side.items() if any(p in name for p in args.only)}
                for side in (rivals_of(case, args.device), ours_of(case))
            )
            # Every contestant holds a copy of the model, and a card holds four of the largest.
            size = max(4 - len(rivals), 1) if args.model == "random-7b" else len(entries)
            for start in range(0, len(entries), size or 1):
                heat = dict(list(entries.items())[start : start + size])
                print("", table(*race(job, rivals | heat), list(rivals)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
