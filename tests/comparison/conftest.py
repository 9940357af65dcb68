import csv
import io
import json
from functools import cache

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from lightning_rerank.cli.compare import main
from lightning_rerank.cli.main import CONF
from lightning_rerank.evaluation.files import write_per_query
from lightning_rerank.evaluation.metrics import means

HEADING = "# The settings of a lightning-rerank training run.\n"
FIRST_STAGE = [0.1, 0.2, 0.3, 0.4]


@cache
def _compose(groups):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", [*groups, "name=run"], return_hydra_config=True)
    choices = OmegaConf.to_container(config.hydra.runtime.choices)
    settings = OmegaConf.masked_copy(config, [key for key in config if key != "hydra"])
    return OmegaConf.to_container(settings, resolve=True), choices


def _write_scores(folder, systems, qids, **extra):
    values = {
        system: {"nDCG@10": dict(zip(qids, scores, strict=True))}
        for system, scores in systems.items()
        if scores is not None
    }
    write_per_query(folder, values)
    metrics = {system: means(each) for system, each in values.items()} | extra
    (folder / "metrics.json").write_text(json.dumps(metrics))


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(tmp_path):
    """Writes a finished training run with the real configs and given scores."""

    def write(name, *groups, keys=(), scores=(0.5,) * 4, qids="abcd", choices=True, **systems):
        settings, chosen = _compose(groups)
        config = OmegaConf.create(settings)
        for key, value in dict(keys).items():
            OmegaConf.update(config, key, value)
        folder = tmp_path / name
        defaults = {"first_stage": FIRST_STAGE, "reranked": scores, "reranked_shuffled": scores}
        _write_scores(folder, defaults | systems, qids, seconds=60 + 10 * config.seed)
        comment = f"# choices: {json.dumps(chosen)}\n" if choices else ""
        (folder / "config.yaml").write_text(HEADING + comment + OmegaConf.to_yaml(config))
        return folder

    return write


@pytest.fixture
def evaluation(tmp_path):
    def write(name, scores, first_stage=FIRST_STAGE, qids="abcd", **settings):
        systems = {"first_stage": first_stage, "reranked": scores}
        _write_scores(tmp_path / name, systems, qids, settings=settings)

    return write


@pytest.fixture
def compare(capsys):
    """Returns the rows of the CSV table, and the warnings."""

    def read(*arguments):
        capsys.readouterr()
        main([*map(str, arguments), "--format=csv"])
        out, warnings = capsys.readouterr()
        return list(csv.DictReader(io.StringIO(out, newline=""))), warnings

    return read
