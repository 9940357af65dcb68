"""The number of ranks, and who starts them, change the speed and not the result."""

import pytest
import torch

from lightning_rerank import Reranker
from lightning_rerank.data.trec import read_run
from tests.runs import adapter, checkpoint, finish, free_port, logged, metrics, start

TWO = "trainer.devices=2"


@pytest.fixture(scope="module")
def uneven(gold):
    """Five lists of two to nine a step, in several passes."""
    files = [f"data.{split}={gold / 'uneven.jsonl'}" for split in ("train", "val")]
    sizes = ["data.lists_per_step=5", "data.list_size=6", "model.tokens_per_pass=200"]
    return [*files, *sizes, "trainer.max_steps=10", "optim.lr=0.002"]


@pytest.fixture(scope="module")
def alone(train, uneven, tmp_path_factory):
    return train(tmp_path_factory.mktemp("alone"), *uneven)


def assert_same_run(folder, reference):
    # LoRA's B starts at zero, so this is less than all that training changed.
    change = adapter(reference, only="lora_B").norm()
    assert (adapter(folder) - adapter(reference)).norm() < 0.001 * change
    for column in ("train/loss", "train/grad_norm", "train/tokens"):
        assert logged(folder, column) == pytest.approx(logged(reference, column), rel=1e-3)
    own, other = (checkpoint(each)["state_dict"] for each in (folder, reference))
    for name in (name for name in other if name.startswith("learner.objective")):
        torch.testing.assert_close(own[name], other[name], atol=1e-3, rtol=1e-3)
    assert metrics(folder)["reranked"] == pytest.approx(metrics(reference)["reranked"], abs=1e-3)
    assert len(read_run(folder / "validation.trec")) == 31
    assert len(Reranker.from_pretrained(folder / "model").rank("q", ["a", "b"])) == 2


@pytest.mark.parametrize(
    ("strategy", "cold"),
    [("ddp", False), ("fsdp", False), pytest.param("ddp", True, marks=pytest.mark.slow)],
)
def test_two_ranks_train_as_one(arguments, uneven, alone, tmp_path, strategy, cold):
    finish(start(*arguments(tmp_path, *uneven, f"trainer={strategy}", TWO), cold=cold))
    assert_same_run(tmp_path, alone)


@pytest.mark.parametrize(
    "overrides",
    [
        "trainer=ddp data.lists_per_step=1 loss.propensity=offline loss.ips.queries=3",
        "trainer=fsdp data.lists_per_step=1 augmentation=none model.activation_checkpointing=true",
        "trainer=fsdp scorer=set loss=ordinal",
    ],
)
@pytest.mark.slow
def test_idle_ranks_extra_passes_and_a_loss_with_weights(train, uneven, tmp_path, overrides):
    strategy, *rest = overrides.split()
    reference = train(tmp_path / "one", *uneven, *rest)
    assert_same_run(train(tmp_path / "two", *uneven, *rest, strategy, TWO), reference)


@pytest.mark.slow
def test_fsdp_fine_tunes_every_weight(train, base, uneven, tmp_path):
    full = ["model.lora=null", "augmentation=none"]  # With passes between backward and update.
    one = train(tmp_path / "one", *uneven, *full)
    two = train(tmp_path / "two", *uneven, *full, "trainer=fsdp", TWO)
    change = (adapter(one) - adapter(base, model=".")).norm()
    assert (adapter(two) - adapter(one)).norm() < 0.01 * change
    assert len(Reranker.from_pretrained(two / "model").rank("q", ["a", "b"])) == 2


@pytest.mark.slow
def test_two_torchrun_nodes_train_as_one(arguments, uneven, alone, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    nodes = [
        start(*arguments(tmp_path, *uneven), launcher=[*torchrun, f"--node-rank={node}"])
        for node in range(2)
    ]
    first, second = map(finish, nodes)
    assert "ddp on 2 × cpu" in first
    assert "Training" not in second
    assert_same_run(tmp_path, alone)


@pytest.mark.slow
def test_two_tasks_of_srun_under_salloc_train_as_one(arguments, uneven, alone, tmp_path, srun):
    first, _ = map(finish, srun(*arguments(tmp_path, *uneven, "trainer=fsdp")))
    assert "fsdp on 2 × cpu" in first
    assert_same_run(tmp_path, alone)


def test_ranks_never_train_different_jobs_together(arguments, gold, tmp_path):
    launcher = {"TORCHELASTIC_RUN_ID": "run", "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    launcher |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "GROUP_RANK": 0}
    ranks = []
    for rank, files in enumerate(["ab", "b"]):
        (folder := tmp_path / str(rank)).mkdir()
        for name in files:
            (folder / name).symlink_to(gold / "train.jsonl")
        sweep = arguments(tmp_path / "sweep", "data.train=a,b", "-m")
        environment = launcher | {"RANK": rank, "LOCAL_RANK": rank}
        ranks.append(start(*sweep, environment=environment, cwd=folder))
    for process in ranks:
        assert "on some of the ranks only" in finish(process, 1)
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_two_ranks_evaluate_an_odd_number_of_queries_as_one(command, alone, gold, tmp_path):
    test = [f"checkpoint={alone / 'model'}", f"data.test={gold / 'uneven.jsonl'}"]
    test += ["model.tokens_per_pass=200", "trainer.accelerator=cpu"]
    command("evaluate", *test, f"output_dir={tmp_path / 'one'}")
    command("evaluate", *test, f"output_dir={tmp_path / 'two'}", TWO)
    assert len(read_run(tmp_path / "two" / "run.trec")) == 31
    assert (tmp_path / "two" / "run.trec").read_bytes() == (
        tmp_path / "one" / "run.trec"
    ).read_bytes()
    assert metrics(tmp_path / "two")["reranked"] == metrics(tmp_path / "one")["reranked"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_every_gpu_trains_through_nccl(train, uneven, alone, tmp_path, strategy, precision):
    on_gpus = ["trainer.accelerator=cuda", f"trainer.precision={precision}"]
    folder = train(tmp_path, *uneven, f"trainer={strategy}", *on_gpus)
    if precision == "32-true":
        assert_same_run(folder, alone)
    assert logged(folder, "train/loss")[:3] == pytest.approx(logged(alone, "train/loss")[:3], 0.1)
