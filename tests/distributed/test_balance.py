from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.distributed.queries import deal


@given(st.lists(st.integers(1, 3000), max_size=40), st.integers(1, 9))
def test_each_item_goes_to_one_rank_and_loads_differ_by_one_item_at_most(costs, ranks):
    hands = deal(costs, ranks)
    assert sorted(index for hand in hands for index in hand) == list(range(len(costs)))
    loads = [sum(costs[index] for index in hand) for hand in hands]
    assert max(loads) - min(loads) <= max(costs, default=0)


def test_one_long_list_weighs_as_much_as_many_short_ones():
    assert deal([100, 100, 300, 100], 2) == [[2], [0, 1, 3]]
