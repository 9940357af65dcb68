"""A model's memory is given back when it is dropped, and never copied to the host."""

import gc
import weakref

import pytest
from lightning import LightningModule

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("use", ["inference", "training"])
def test_a_dropped_model_is_freed_without_the_garbage_collector(trained, use):
    blueprint = Blueprint.from_folder(trained / "model")
    if use == "inference":
        scorer = blueprint.for_inference("cpu", "32-true")
    else:
        settings = tiny.settings("model.activation_checkpointing=true").model
        scorer = blueprint.for_training(settings, Hardware.choose("cpu", "32-true"))
    score_lists(scorer, tiny.random_lists([3]))
    modules = weakref.WeakSet(scorer.backbone.modules())
    del scorer
    assert not list(modules)


def test_the_trained_model_is_dropped_where_it_is_before_the_next_one_loads(
    train, gold, tmp_path, monkeypatch
):
    backbones, others, initialise = weakref.WeakSet(), [], Backbone.__init__

    def count_others(backbone, *arguments, **options):
        others.append(len(backbones))
        backbones.add(backbone)
        initialise(backbone, *arguments, **options)

    monkeypatch.setattr(Backbone, "__init__", count_others)
    monkeypatch.setattr(LightningModule, "cpu", lambda _: pytest.fail("copied to the host"))
    offline = ["loss.propensity=offline", "loss.ips.queries=2"]
    train(tmp_path, *offline, f"data.test={gold / 'val.jsonl'}")
    assert others == [0, 0, 0]  # The propensities' reference, the trained model, and the best.
