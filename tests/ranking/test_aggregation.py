from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.ranking.consistency import borda, kemeny, reciprocal_rank_fusion


def costs(orders):
    """[i, j]: how many of the orders object to i before j."""
    ranks = np.argsort(orders, axis=1)
    return (ranks[:, :, None] > ranks[:, None, :]).sum(axis=0)


def distances(candidates, orders):
    """Each candidate order's total Kendall distance to the orders."""
    ranks = np.argsort(candidates, axis=1)
    return ((ranks[:, :, None] < ranks[:, None, :]) * costs(orders)).sum(axis=(1, 2))


def least_distance(orders):
    """Dynamic programming over the sets that could lead the order."""
    cost = costs(orders)
    size = len(cost)
    members = np.arange(2**size)[:, None] >> np.arange(size) & 1
    to_append, best = members @ cost, np.zeros(2**size)
    for chosen in range(1, 2**size):
        (last,) = members[chosen].nonzero()
        best[chosen] = (best[chosen - 2**last] + to_append[chosen, last]).min()
    return best[-1]


def random_orders(size, count, seed):
    rng = np.random.default_rng(seed)
    return [rng.permutation(size).tolist() for _ in range(count)]


@pytest.mark.parametrize("size", range(8))
@given(count=st.integers(1, 8), seed=st.integers(0, 1000))
def test_kemeny_equals_brute_force(size, count, seed):
    orders = random_orders(size, count, seed)
    found = kemeny(orders)
    assert sorted(found) == list(range(size))
    assert distances([found], orders) == distances(list(permutations(range(size))), orders).min()


@pytest.mark.parametrize("seed", [*range(12), 166, 1072])
def test_kemeny_is_exact_on_twelve_candidates(seed):
    """The last two have a fractional optimum, unless the program asks for integers."""
    orders = random_orders(12, 3, seed)
    assert distances([kemeny(orders)], orders) == least_distance(orders)


def test_kemeny_is_exact_on_a_long_list_whose_tiers_are_short():
    tiers = [random_orders(10, 5, seed) for seed in range(6)]
    orders = np.hstack([np.add(tier, 10 * number) for number, tier in enumerate(tiers)])
    assert distances([kemeny(orders)], orders) == sum(map(least_distance, tiers))


@pytest.mark.parametrize("seed", range(3))
def test_on_a_long_list_kemeny_beats_borda_and_no_single_move_helps(seed):
    orders = random_orders(30, 5, seed)
    found = kemeny(orders)
    moves = [
        np.insert(np.delete(found, old), new, found[old]) for old, new in permutations(range(30), 2)
    ]
    assert sorted(found) == list(range(30))
    assert distances([found], orders) <= distances(moves, orders).min()
    assert distances([found], orders) < distances([borda(orders)], orders)


def test_kemeny_follows_the_majority_where_borda_follows_the_margin():
    orders = [[0, 1, 2]] * 3 + [[1, 2, 0]] * 2
    assert kemeny(orders) == [0, 1, 2]
    assert borda(orders) == [1, 0, 2]


def test_reciprocal_rank_fusion_prefers_first_and_third_to_second_twice():
    orders = [[1, 0, 2], [2, 0, 1]]
    assert reciprocal_rank_fusion(orders) == [1, 2, 0]
    assert borda(orders) == [0, 1, 2]


def test_rounding_does_not_decide_between_equal_sums():
    rotations = [np.roll(range(23), shift) for shift in range(23)]
    assert reciprocal_rank_fusion(rotations) == list(range(23))
