"""The package as users install it, away from the repository."""

import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.runs import metrics

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_every_config_and_template(wheel):
    files = [*(ROOT / "conf").rglob("*"), *(ROOT / "lightning_rerank").rglob("*")]
    wanted = {
        "lightning_rerank/" + file.relative_to(ROOT).as_posix().removeprefix("lightning_rerank/")
        for file in files
        if file.is_file() and file.suffix != ".pyc"
    }
    with ZipFile(wheel) as archive:
        assert not wanted - set(archive.namelist())


@pytest.mark.slow
def test_installed_commands_run_in_an_empty_folder_with_a_users_configs(wheel, arguments, tmp_path):
    site, work, experiments = tmp_path / "site", tmp_path / "work", tmp_path / "conf" / "experiment"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel)
    work.mkdir()
    experiments.mkdir(parents=True)
    own = "# @package _global_\ndefaults: [{override /scorer: set}]\ndata: {limit: 8}\n"
    (experiments / "own.yaml").write_text(own)
    command = site / "bin" / "lightning-rerank"
    options = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site)}}

    mine = ["--config-dir", experiments.parent, "experiment=own"]
    run(command, "train", *mine, *arguments("run"), **options)
    assert '"name": "set"' in (work / "run" / "model" / "reranker.json").read_text()
    (test,) = (each.replace("val=", "test=") for each in arguments("run") if "data.val=" in each)
    run(command, "evaluate", "checkpoint=run/model", test, "output_dir=scored", **options)
    assert metrics(work / "scored")["reranked"]["nDCG@10"] > 0
