"""How ranks start and end on a cluster. What needs NCCL or SLURM itself is not run."""

import psutil
import pytest
import torch
from hydra import compose, initialize_config_dir
from msgspec.structs import replace
from omegaconf import OmegaConf

from lightning_rerank.cli.main import CONF
from lightning_rerank.distributed import launch
from lightning_rerank.errors import InputError
from tests import tiny
from tests.runs import finish, metrics

FAILS_ALONE = """
import atexit, sys
from datetime import timedelta
from lightning_rerank.distributed import launch
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import TrainerSettings

def work(world):
    atexit.register(print, "destroying the group")  # As Lightning does with NCCL.
    if world.rank == 1:
        raise InputError("only here")
    world.any(False)

launch._FAILING_TOGETHER = timedelta(seconds=0.2)
launch.launch(work, TrainerSettings("cpu", "ddp", "auto", "auto", "auto", 1, None, 1), *JOB)
"""
LOSS_THAT_IS_NEVER_COPIED = """
from lightning import LightningModule
from lightning_rerank.losses import FirstLoss

LightningModule.cpu = None

class Loss(FirstLoss):
    pass
"""


@pytest.mark.parametrize("job", [[], [0]], ids=["one job", "a sweep"])
def test_a_rank_that_fails_alone_does_not_wait_for_its_peers_collective(srun, tmp_path, job):
    (script := tmp_path / "fails.py").write_text(f"JOB = {job}{FAILS_ALONE}")
    waiting, failing = srun(script=script)
    printed = finish(failing, 1)
    assert "Error: only here" in printed
    assert "destroying" not in printed
    assert "A rank failed" in finish(waiting, 1)


@pytest.mark.slow
def test_a_sweep_goes_on_after_a_job_that_fails_on_every_rank(srun, arguments, tmp_path):
    for task in srun("-m", *arguments(tmp_path, "optim.lr=1e30,0.01")):
        assert "Try a lower optim.lr" in finish(task, 1)
    (finished,) = tmp_path.glob("*/metrics.json")
    assert metrics(finished.parent)["steps"] == 3


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
@pytest.mark.slow
def test_no_rank_copies_its_model_to_the_host_at_the_end(train, tmp_path, monkeypatch, strategy):
    monkeypatch.setattr("lightning.LightningModule.cpu", None)  # This process imports it too.
    (tmp_path / "never_copied.py").write_text(LOSS_THAT_IS_NEVER_COPIED)
    monkeypatch.chdir(tmp_path)
    run = train(tmp_path / "run", "loss._target_=never_copied.Loss", f"trainer={strategy}")
    assert metrics(run)["steps"] == 3


@pytest.mark.parametrize(
    ("step", "terminal"), [("4294967290", None), ("0", "/dev/pts/0")], ids=["salloc", "srun --pty"]
)
def test_a_command_in_an_allocations_shell_waits_for_no_task(slurm, monkeypatch, step, terminal):
    for name, value in (slurm | {"SLURM_STEP_ID": step}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(psutil.Process, "terminal", lambda _: terminal)
    assert launch._find_ranks(tiny.settings().trainer, torch.device("cpu"))[1:] == (1, 1)


def test_gpus_meet_over_gloo_where_there_is_no_nccl(monkeypatch):
    settings, gpu = tiny.settings("trainer=ddp").trainer, torch.device("cuda")
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: True)
    assert launch._choose_backend(gpu, settings) == "nccl"
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    assert launch._choose_backend(gpu, settings) == "gloo"
    with pytest.raises(InputError, match="fsdp needs NCCL"):
        launch._choose_backend(gpu, replace(settings, strategy="fsdp"))


def test_a_slurm_job_has_memory_for_each_rank_and_ends_with_any_of_them():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", ["hydra/launcher=slurm"], return_hydra_config=True)
    asked = OmegaConf.to_container(config.hydra.launcher)
    assert (asked["mem_gb"], asked["mem_per_gpu"]) == (None, "64G")  # SLURM takes one or the other.
    assert "export SLURM_KILL_BAD_EXIT=1" in asked["setup"]
