import pytest

from lightning_rerank.data.lists import query_key
from lightning_rerank.data.overlap import check_not_tuned_on
from lightning_rerank.errors import InputError
from tests import tiny


@pytest.mark.parametrize(
    ("one", "other", "are_equal"),
    [
        ("水獭怎么睡觉。", "水獭 怎么 睡觉\N{FULLWIDTH QUESTION MARK}", True),
        ("USB 接口", "usb接口", True),
        ("แมว กินอะไร", "แมว\N{ZERO WIDTH SPACE}กินอะไร", True),
        ("नदी कहाँ है।", "नदी कहाँ है?", True),
        ("¿Dónde duermen?", "dónde duermen", True),
        ("أين النهر؟", "أين النهر", True),
        ("दिल क्या है", "दाल क्या है", False),
        ("C++ 排序", "C# 排序", False),
        ("1.5 升", "15 升", False),
        ("나 물 좀", "나물 좀", False),
    ],
)
def test_which_queries_are_one(one, other, are_equal):
    assert (query_key(one) == query_key(other)) == are_equal


@pytest.mark.parametrize(
    ("query", "stored"),
    [("Where do otters sleep?", 11415759869661245413), ("水獭 怎么睡觉。", 17860061162531962613)],
)
def test_the_keys_in_older_models_still_match(query, stored):
    with pytest.raises(InputError, match="was tuned on 1"):
        check_not_tuned_on([stored], "test", [tiny.ranking(["a"], [1], query=query)], "drop")
