import pytest

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.preparation.corpus import absorb, by_docid

TEXT = "They live in hives."


def judge(corpus, docid, title):
    answer = Candidate(docid, TEXT, title, label=1.0)
    return absorb(corpus, [RankingList("q", "where", (answer,))], {})["q"]


@pytest.mark.parametrize("docid", ["auto-d1", "bees"])
@pytest.mark.parametrize(("in_corpus", "in_list"), [("Bees", ""), ("", "Bees")])
def test_an_answer_has_a_title_only_if_the_corpus_gives_it_one(docid, in_corpus, in_list):
    passage = Candidate("bees", TEXT, in_corpus)
    corpus = by_docid([passage])
    assert judge(corpus, docid, in_list) == {"bees": 1.0}
    assert corpus == {"bees": passage}


def test_one_text_under_two_titles_is_two_passages():
    corpus = by_docid([Candidate("bees", TEXT, "Bees")])
    (docid,) = judge(corpus, "bees", "Wasps")
    assert (corpus[docid].title, corpus["bees"].title) == ("Wasps", "Bees")
