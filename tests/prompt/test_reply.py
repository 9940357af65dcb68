import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.generate import read_reply
from lightning_rerank.scorers.listing import LETTERS, NUMBERS
from lightning_rerank.settings.run import ScheduleSettings
from tests import tiny

REPLIES = Path(__file__).parents[3] / "shared" / "data" / "formats" / "llm-replies.jsonl"
SINGLE = Method(ScheduleSettings("single"), tiny.settings("scorer=generate").scorer, None)


def final_order(reply, ranking=None):
    ranking = ranking or tiny.ranking([f"passage {index}" for index in range(reply.size)])
    return SINGLE.rerank([ranking], lambda _: [reply.scores])[0].order


@pytest.mark.parametrize(
    ("text", "named", "repaired"),
    [
        ("[3] > [1] > [2]", [2, 0, 1], False),
        ("\n[3] > [1] > [2] ", [2, 0, 1], False),
        ("[3] > [3] > [1] > [2]", [2, 0, 1], True),
        ("[3] > [12] > [0] > [1]", [2, 0], True),
        ("3] > [1]>[ 2 ]", [2, 0, 1], True),
        ("3 > 1 > 2.", [2, 0, 1], True),
        ("1. [3] > 2. [1] > 3. [2]", [2, 0, 1], True),
        ("Of the 3 passages, [2] is best, then [1", [1, 0], True),
        ("[²] > [" + "9" * 5000 + "]", [], True),
        ("", [], True),
    ],
)
def test_numbers_are_read_and_repairs_noticed(text, named, repaired):
    assert read_reply(text, 3, NUMBERS) == (named, 3, repaired)


def test_a_word_is_no_letter():
    assert read_reply("A ranking: [C] > [Also] > [B] > [Z]", 3, LETTERS).named == [2, 1]


def test_what_a_reply_leaves_out_is_not_placed_by_input_order():
    ranking = tiny.ranking(tiny.WORDS)
    backward = ranking.take(range(9, -1, -1))
    order = final_order(read_reply("[4]", 10, NUMBERS), ranking)
    assert order[0] == 3
    assert order == [9 - index for index in final_order(read_reply("[7]", 10, NUMBERS), backward)]


@given(st.text("[]> .0123456789AB\n"), st.integers(1, 12), st.sampled_from([LETTERS, NUMBERS]))
def test_any_text_becomes_a_permutation_that_starts_as_written(text, size, identifiers):
    reply = read_reply(text, size, identifiers)
    order = final_order(reply)
    assert sorted(order) == list(range(size))
    assert order[: len(reply.named)] == reply.named


@pytest.mark.skipif(not REPLIES.exists(), reason="needs ../shared/data")
def test_real_replies_become_permutations_and_well_formed_ones_are_unchanged():
    records = [json.loads(line) for line in REPLIES.read_text().split("\n") if line]
    unchanged = 0
    for record in records:
        text, everyone = record["reply"], list(range(record["n"]))
        reply = read_reply(text, record["n"], NUMBERS)
        order = final_order(reply)
        assert sorted(order) == everyone
        written = [int(number) - 1 for number in re.findall("[0-9]+", text)]
        if sorted(written) == everyone:
            assert order == written
            unchanged += 1
        else:
            assert reply.repaired
    assert len(records) == 1161
    assert unchanged
