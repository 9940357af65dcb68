import csv
import io
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from lightning_rerank.data.trec import read_run
from tests.runs import finish, free_port, metrics, start, wandb_records


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finished(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("*/metrics.json")}


@pytest.mark.slow
def test_a_sweep_under_ddp_leaves_four_runs_and_one_table(arguments, command, tmp_path, capsys):
    sweep, grid = tmp_path / "sweep", ["loss=listnet,pairwise", "seed=1,2"]
    offline = ["logger=wandb", "logger.options.mode=offline"]
    finish(start("-m", *arguments(sweep, *grid, *offline, "trainer=ddp", "trainer.devices=2")))

    jobs = [(loss, seed) for loss in ("listnet", "pairwise") for seed in (1, 2)]
    names = [f"loss-{loss}__seed-{seed}" for loss, seed in jobs]
    assert sorted(path.name for path in sweep.iterdir()) == sorted(finished(sweep)) == names
    assert len(list(tmp_path.rglob("*.wandb"))) == 4
    ids = set()
    for name, (loss, seed) in zip(names, jobs, strict=True):
        records = wandb_records(sweep / name)
        (run,), (ending,) = records["run"], records["exit"]
        config = {item.key: yaml.safe_load(item.value_json) for item in run.config.update}
        assert (config["seed"], config["choices"]["loss"]) == (seed, loss)
        assert loss in config["loss"]["_target_"].lower()
        assert (run.run_group, run.display_name, ending.exit_code) == ("sweep", name, 0)
        ids.add(run.run_id)
    assert len(ids) == 4

    capsys.readouterr()
    command("compare", sweep, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["loss"] for row in rows] == ["listnet", "pairwise"]


def test_a_failed_job_loses_no_other_and_a_rerun_does_only_what_is_left(train, tmp_path, capsys):
    for name in ("a", "c"):
        (tmp_path / name).write_text(
            '{"query": "q", "candidates": [{"text": "x", "label": 1}, {"text": "y"}]}'
        )
    sweep = ["-m", "data.val=a,b,c"]
    with pytest.raises(SystemExit, match="1"):
        train("null", *sweep)
    assert "Error in data.val-b: b: no such file" in capsys.readouterr().err
    (folder,) = (tmp_path / "outputs").glob("sweep-*")
    before = finished(folder)
    assert sorted(before) == ["data.val-a", "data.val-c"]

    (tmp_path / "b").write_text((tmp_path / "a").read_text())
    train("null", *sweep, "trainer.devices=1", "model.tokens_per_pass=64")
    after = finished(folder)
    assert after.pop("data.val-b")
    assert after == before


@pytest.mark.slow
def test_a_job_that_fails_on_every_rank_of_a_launcher_loses_no_other(arguments, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    sweep = arguments(tmp_path / "sweep", "optim.lr=1e30,0.01")
    printed = finish(start("-m", *sweep, launcher=[*torchrun, "--"]), 1)
    assert "Try a lower optim.lr" in printed
    assert list(finished(tmp_path / "sweep")) == ["optim.lr-0.01"]


def test_paths_that_differ_get_folders_that_differ(train, gold, tmp_path):
    for parent in ("a/b", "a_b"):
        (tmp_path / parent).mkdir(parents=True)
        (tmp_path / parent / "v").write_bytes((gold / "val.jsonl").read_bytes())
    assert len(finished(train(tmp_path / "sweep", "-m", "data.val=a/b/v,a_b/v"))) == 2


@pytest.mark.parametrize(("experiment", "jobs"), [("ablate_losses", 7), ("ablate_debiasing", 6)])
@pytest.mark.slow
def test_the_shipped_ablations_run_and_compare(train, command, tmp_path, capsys, experiment, jobs):
    sweep = train(tmp_path / "sweep", f"experiment={experiment}", "seed=1", "data.limit=8")
    assert len(finished(sweep)) == jobs
    capsys.readouterr()
    command("compare", sweep, "--format", "csv")
    assert len(capsys.readouterr().out.splitlines()) == jobs + 1


@pytest.mark.parametrize(("seeds", "count"), [("1,2", 2), ("range(1,2)", 1)])
def test_one_command_tests_every_model_in_both_orders(train, command, gold, capsys, seeds, count):
    sweep = train(Path("my [first] sweep"), "-m", f"seed={seeds}")
    models = f"checkpoint={sweep}/*/model"
    command("evaluate", models, "order=original,shuffled", f"data.test={gold / 'val.jsonl'}")

    capsys.readouterr()
    command("compare", sweep, "--test", "val", "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    runs = [metrics(sweep / name) for name in finished(sweep)]
    assert int(row["runs"]) == len(runs) == count
    assert float(row["original"]) == pytest.approx(fmean(r["reranked"]["nDCG@10"] for r in runs))
    assert row["shuffled"]


def test_a_sweep_of_tests_leaves_out_unfinished_runs_and_does_nothing_twice(train, command, gold):
    test = f"data.test={gold / 'val.jsonl'}"
    sweep = train(Path("sweep"), "-m", "seed=1,2", test)
    (sweep / "seed-2" / "metrics.json").unlink()

    def evaluated(*overrides):
        command("evaluate", "checkpoint=**/model", test, *overrides)
        return finished(sweep / "seed-1" / "eval")

    from_training = finished(sweep / "seed-1" / "eval")
    assert evaluated() == from_training
    shallow = evaluated("order=original,shuffled", "depth=3")
    assert sorted(shallow) == ["val", "val-depth3", "val-depth3-shuffled"]
    assert evaluated("order=original,shuffled", "depth=3") == shallow
    assert list(finished(sweep / "seed-2" / "eval")) == ["val"]

    for another_result in ("seed=5", "metrics=[RR@10]"):
        with pytest.raises(SystemExit, match="1"):
            evaluated("order=shuffled", "depth=3", another_result)
    evaluated("order=original,shuffled", "output_dir=apart")
    assert len(finished(Path("apart"))) == 2


@pytest.mark.slow
def test_a_sweeps_validation_rankings_are_scored_on_other_labels(train, command, capsys):
    sweep = train(Path("sweep"), "-m", "seed=1,2,3")
    (sweep / "seed-3" / "metrics.json").unlink()
    runs = [read_run(sweep / f"seed-{seed}" / "validation.trec") for seed in (1, 2)]
    favourites = {qid: max(scores, key=scores.get) for qid, scores in runs[0].items()}
    Path("other.txt").write_text("".join(f"{q} 0 {docid} 1\n" for q, docid in favourites.items()))
    agreement = fmean(max(runs[1][q], key=runs[1][q].get) == best for q, best in favourites.items())

    scoring = "run=sweep/*/validation.trec", "data.qrels=other.txt", "metrics=[P@1]"
    command("evaluate", *scoring)

    capsys.readouterr()
    command(
        "compare", sweep, "--test", "validation-on-other", "--measure", "P@1", "--format", "csv"
    )
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert int(row["runs"]) == 2
    assert float(row["original"]) == pytest.approx((1 + agreement) / 2)
    assert not (sweep / "seed-3" / "eval").exists()

    command("evaluate", *scoring)
    for changed in (sweep / "seed-1" / "validation.trec", Path("other.txt")):
        changed.write_text(changed.read_text().replace("q1 ", "q99 "))
        with pytest.raises(SystemExit, match="1"):  # Stale scores are neither kept nor replaced.
            command("evaluate", *scoring)
        command("evaluate", *scoring, "overwrite=true")


def test_a_pattern_that_matches_no_model_is_named(command):
    with pytest.raises(SystemExit, match=r"checkpoint=typo/\*/model matches no finished model"):
        command("evaluate", "checkpoint=typo/*/model")


@pytest.mark.slow
def test_submitit_runs_a_job_elsewhere(arguments, tmp_path):
    sweep = arguments(tmp_path / "sweep")
    finish(
        start("-m", *sweep, "hydra/launcher=submitit_local", "seed=range(2,3)", cold=True)
    )  # It knows a job by its pid.
    assert metrics(tmp_path / "sweep" / "seed-2")["steps"] == 3


def test_the_slurm_launcher_asks_for_a_rank_on_each_gpu():
    asked = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=4"]
    shown = finish(start(*asked, "--cfg", "hydra", "-p", "hydra.launcher", "--resolve"))
    assert yaml.safe_load(shown)["tasks_per_node"] == 4
