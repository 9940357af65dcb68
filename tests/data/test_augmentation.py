from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.data.augmentation import AUGMENTATIONS, Epoch, draw_sublist, reorder
from tests import tiny

lengths = st.integers(2, 12)
seeds = st.integers(0, 2**32 - 1)
labels = st.lists(st.sampled_from([0, 0, 0, 1, 2, -0.5, 0.25]), min_size=2, max_size=30)


def labelled(values, qid="q"):
    return tiny.ranking([f"passage {index}" for index in range(len(values))], list(values), qid=qid)


def epoch(lists, name="position_aware", views=1, list_size=20, seed=0, number=0):
    return list(
        Epoch(lists, AUGMENTATIONS[name], views, list_size=list_size, seed=seed, number=number)
    )


def docids(ranking):
    return [candidate.docid for candidate in ranking.candidates]


@given(labels, seeds)
def test_over_n_views_each_candidate_stands_once_at_each_position(values, seed):
    n = len(values)
    views = epoch([labelled(values)], views=n, list_size=n, seed=seed)
    assert len({place for view in views for place in enumerate(docids(view))}) == n * n


@given(st.integers(2, 5), st.integers(2, 5), seeds)
def test_over_fewer_views_each_candidate_stands_once_in_each_group_of_positions(g, width, seed):
    n = g * width
    views = epoch([labelled(range(n))], views=g, list_size=n, seed=seed)
    visits = {(docid, place // width) for view in views for place, docid in enumerate(docids(view))}
    assert len(visits) == n * g


@given(
    st.dictionaries(lengths, st.integers(1, 3), min_size=1, max_size=3), st.integers(1, 3), seeds
)
def test_each_full_group_has_a_flat_position_by_rank_histogram(groups, views, seed):
    rng = np.random.default_rng(seed)
    lists = [labelled(rng.permutation(n)) for n, count in groups.items() for _ in range(n * count)]
    seen = epoch(lists, views=views, seed=seed)
    for n in groups:
        same_length = [ranking for ranking in seen if len(ranking) == n]
        for start in range(0, len(same_length), n):
            cells = {
                cell for each in same_length[start : start + n] for cell in enumerate(each.labels)
            }
            assert len(cells) == n * n


@given(lengths, seeds)
def test_a_single_answer_that_always_came_first_visits_every_position(n, seed):
    lists = [labelled([1] + [0] * (n + 4))] * n
    seen = epoch(lists, list_size=n, seed=seed)
    assert sorted(ranking.labels.index(1) for ranking in seen) == list(range(n))


def test_tied_candidates_do_not_keep_their_input_order():
    seen = epoch([labelled([0, 0, 0, 0, 1])] * 200)
    after_answer = Counter(docids(each)[(each.labels.index(1) + 1) % 5] for each in seen)
    assert min(after_answer[f"d{index}"] for index in range(4)) > 30
    first_group = {docids(each)[(each.labels.index(1) + 1) % 5] for each in seen[:5]}
    assert len(first_group) > 1


@given(
    st.lists(labels, min_size=1, max_size=5),
    st.sampled_from(["position_aware", "shuffle", "none"]),
    lengths,
    seeds,
)
def test_labels_follow_their_passages(rows, name, list_size, seed):
    lists = {str(number): labelled(values, str(number)) for number, values in enumerate(rows)}
    seen = epoch(list(lists.values()), name, 2, list_size, seed)
    assert Counter(view.qid for view in seen) == dict.fromkeys(lists, 2)
    for view in seen:
        source = rows[int(view.qid)]
        indices = [int(candidate.text.split()[1]) for candidate in view.candidates]
        assert len(set(indices)) == len(view) == min(len(source), list_size)
        assert view.labels == [source[index] for index in indices]
        assert name != "none" or indices == sorted(indices)


@given(labels, lengths, seeds)
def test_a_sublist_keeps_a_best_candidate_and_a_worse_one(values, size, seed):
    drawn = draw_sublist(labelled(values), size, np.random.default_rng(seed))
    assert max(drawn.labels) == max(values)
    assert (len(set(drawn.labels)) > 1) == (len(set(values)) > 1)


def test_each_epoch_draws_a_fresh_sublist():
    lists = [labelled([1] + [0] * 49)]
    drawn = {tuple(docids(epoch(lists, "none", list_size=5, number=n)[0])) for n in range(5)}
    assert len(drawn) == 5


@given(st.sampled_from(["position_aware", "shuffle"]), seeds)
def test_a_view_does_not_depend_on_which_were_asked_for_before(name, seed):
    lists = tiny.random_lists([9, 4, 9, 30])
    again = Epoch(lists, AUGMENTATIONS[name], 2, list_size=9, seed=seed, number=0)
    forwards = epoch(lists, name, 2, 9, seed)
    assert [again[position] for position in reversed(range(8))] == forwards[::-1]
    assert forwards != epoch(lists, name, 2, 9, seed + 1)


def test_evaluation_reorders_only_what_will_be_reranked():
    ranking = labelled(range(12))
    assert reorder(ranking, "original", 0, 10) == ranking
    assert reorder(ranking, "reversed", 0, 3).labels == [2, 1, 0, *range(3, 12)]
    shuffled = reorder(ranking, "shuffled", 0, 10).labels
    assert sorted(shuffled) == list(range(12)) != shuffled
    assert shuffled[10:] == [10, 11]
    assert shuffled != reorder(labelled(range(12), "other"), "shuffled", 0, 10).labels
