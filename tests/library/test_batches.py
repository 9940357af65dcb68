from collections import Counter

from lightning_rerank import RankingDataModule
from tests import tiny


def data_of(sizes, **options):
    lists = tiny.random_lists(sizes)
    lists = [
        tiny.ranking([c.text for c in r.candidates], list(range(len(r))), r.query, r.qid)
        for r in lists
    ]
    return RankingDataModule(lists, lists, overlap="allow", **options)


def test_every_batch_is_full_and_every_pass_holds_each_list_once():
    batches = data_of([3] * 10).train_dataloader()
    assert [len(batch) for batch in batches] == [4] * 3
    qids = [ranking.qid for number in range(5) for ranking in batches[number]]
    assert Counter(qids[:10]) == Counter(qids[10:]) == Counter(f"q{n}" for n in range(10))
    assert qids[:10] != qids[10:]


def test_the_trained_list_size_is_what_training_usually_sees():
    assert data_of([5, 7, 6]).trained_list_size == 7
    assert data_of([50] * 3, list_size=8).trained_list_size == 8
    assert data_of([4] * 99 + [20]).trained_list_size == 4
