from collections import Counter

from lightning_rerank.data.datamodule import RankingDataModule
from tests import tiny


def module(sizes, *overrides):
    lists = tiny.random_lists(sizes)
    return RankingDataModule(lists, tiny.settings(*overrides))


def test_every_step_is_full_and_every_epoch_holds_each_list_once():
    steps = list(module([3] * 10, "trainer.max_epochs=2").train_dataloader())
    assert [len(step) for step in steps] == [4] * 5
    qids = [ranking.qid for step in steps for ranking in step]
    assert Counter(qids[:10]) == Counter(qids[10:]) == Counter(f"q{n}" for n in range(10))
    assert qids[:10] != qids[10:]


def test_max_steps_runs_as_many_epochs_as_it_takes():
    assert len(list(module([3] * 2, "trainer.max_steps=9").train_dataloader())) == 9


def test_the_trained_list_size_is_what_training_usually_sees():
    assert module([5, 7, 6]).trained_list_size == 7
    assert module([50] * 3, "data.list_size=8").trained_list_size == 8
    assert module([4] * 99 + [20]).trained_list_size == 4
