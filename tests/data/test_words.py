import doctest
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.data import words as module
from lightning_rerank.data.bm25 import Bm25
from lightning_rerank.data.lists import Candidate
from lightning_rerank.data.words import wording, words

# A query, its answer, and a passage that is nearly as good by its characters alone.
SEARCHES = {
    "Hindi": ("दिल", "दिल तेज़ धड़कता है", "दाल गरम है"),
    "Tamil": ("பால்", "பூனை பால் குடித்தது", "பல் வலி"),
    "Chinese": ("上海的天气", "明天上海有雨", "明天海上有雨"),
    "Japanese": ("京都のホテル", "京都でホテルを探す", "都内でテントを探す"),
    "Thai": ("แมวกินอะไร", "แมวกินปลาทุกวัน", "มดแดงกัดขา"),
    "Lao": ("ແມວກິນຫຍັງ", "ແມວກິນປາທຸກມື້", "ມົດແດງກັດຂາ"),
    "Khmer": ("ឆ្មាស៊ីអ្វី", "ឆ្មាស៊ីត្រីរាល់ថ្ងៃ", "ឆ្កែដេក"),
    "Burmese": ("ကြောင်ဘာစားလဲ", "ကြောင်ကငါးစားတယ်", "ခွေးအိပ်တယ်"),
    "Korean": ("고양이가 먹는 것", "고양이는 생선을 좋아한다", "양고기는 비싸다"),
    "one character": ("猫", "小猫在睡觉", "小狗在睡觉"),
    "one letter": ("vitamin K", "Kale is rich in vitamin K", "vitamin D"),
    "two scripts": ("usb接口", "这个USB坏了", "这个灯坏了"),
    "full width": ("\uff27\uff30\uff33", "gps receivers", "gas receivers"),
    "decomposed": ("cre\N{COMBINING GRAVE ACCENT}me", "crème fraîche", "cre me"),
    "soft hyphen": ("Strassenbahn", "die Straßen\N{SOFT HYPHEN}bahn", "die Bahn"),
    "Turkish": ("izmir", "İzmir sahili", "mir sahili"),
}


@pytest.fixture(scope="module")
def mixed():
    return Bm25(Candidate(text, text) for _, *texts in SEARCHES.values() for text in texts)


@pytest.mark.parametrize("script", SEARCHES)
def test_search_in_a_mixed_corpus(mixed, script):
    query, answer, _ = SEARCHES[script]
    (first, score), *others = mixed.search(query, 2)
    assert first.text == answer
    assert all(score > other for _, other in others)


@given(st.text(st.characters(codec="ascii")))
def test_the_fast_paths_equal_the_plain_ones(text):
    assert words(text) == re.findall(r"\w+", text.lower())
    assert words(f"é{text}") == re.findall(r"\w+", f"é{text}".lower())
    assert wording(text) == wording(f"{text}\N{NO-BREAK SPACE}")


def test_the_examples():
    assert doctest.testmod(module) == (0, 1)
