import math

import pytest

from lightning_rerank.data.bm25 import Bm25
from lightning_rerank.data.lists import Candidate
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.errors import InputError

ANSWER = "Otters hold paws while they sleep so that the current does not part them"
CORPUS = {
    "answer": ANSWER,
    "copy": f"{ANSWER.upper()}, says a keeper.",
    "missed": "Mustelids doze on rafts of kelp",
    "hard": "Otters sleep, otters sleep",
    "easy": "Cats sleep for most of the day, and hunt at dusk and dawn near farms and barns",
    "other": "Granite is an igneous rock",
}
QUERIES = {"t": "how do otters sleep", "v": "otters sleep where", "x": "why otters sleep"}


@pytest.fixture
def otters(beir):
    train, dev, test = ([(qid, "answer"), (qid, "missed")] for qid in QUERIES)
    return beir(CORPUS, QUERIES, train=train, dev=dev, test=test)


def labels(ranking):
    return [(each.docid, each.label) for each in ranking.candidates]


def test_training_lists_gain_missed_answers_and_lose_copies(prepare, otters):
    result = prepare(otters)
    expected = [("hard", None), ("answer", 1), ("easy", None), ("missed", 1)]
    assert labels(result["train"]["t"]) == expected
    assert list(result.summary["changes"].values()) == [1, 1]


@pytest.mark.parametrize(("side", "qid"), [("val", "v"), ("test", "x")])
def test_held_out_lists_are_the_first_stages(prepare, otters, side, qid):
    result = prepare(otters, "--negatives", 1, "--skip", 1)
    expected = [("hard", None), ("answer", 1), ("copy", None), ("easy", None)]
    assert labels(result[side][qid]) == expected
    assert read_qrels(result.folder / "qrels.tsv")[qid] == {"answer": 1, "missed": 1}
    assert read_qrels(result.folder / "test-qrels.tsv") == {"x": {"answer": 1, "missed": 1}}


@pytest.mark.parametrize(
    ("flags", "negatives"),
    [
        (["--no-guard"], ["hard", "copy", "easy"]),
        (["--negatives", 1], ["hard"]),
        (["--negatives", 2], ["hard", "easy"]),
        (["--skip", 2], ["easy"]),
        (["--depth", 2], ["hard"]),
    ],
)
def test_choice_of_negatives(prepare, otters, flags, negatives):
    found = labels(prepare(otters, *flags)["train"]["t"])
    assert [docid for docid, label in found if not label] == negatives
    assert [docid for docid, label in found if label] == ["answer", "missed"]


def test_a_judgement_outweighs_the_guard(prepare, beir):
    folder = beir(CORPUS, QUERIES, train=[("t", "answer"), ("t", "copy", "0")])
    assert ("copy", 0) in labels(prepare(folder, "--val", 0)["train"]["t"])


@pytest.fixture
def faq(jsonl):
    def write(**more):
        pairs = enumerate(CORPUS.values())
        return jsonl(
            "faq.jsonl", ({"question": f"otters {n}", "answer": t} | more for n, t in pairs)
        )

    return write


def test_pairs_with_no_labels_must_say_that_they_are_answers(prepare, faq):
    with pytest.raises(InputError, match="--column positive=NAME"):
        prepare(faq(is_correct=0), "--mine")
    result = prepare(faq(text="a note"), "--mine", "--val", 0, "--column", "positive=answer")
    answers = [[each.text for each in r.candidates if each.label] for r in result["train"].values()]
    assert answers == [[text] for text in CORPUS.values()]


@pytest.mark.parametrize(
    ("more", "test"),
    [({"score": 1}, 0), ({"teacher_score": 1}, 0), ({"question": "otters"}, 0), ({}, 1)],
)
def test_other_unlabelled_input_is_mined(prepare, faq, more, test):
    [side] = prepare(faq(**more), "--mine", "--val", 0, "--test", test).summary["sides"].values()
    assert side["labels"].keys() == {"unjudged"}


def test_pairs_are_mined_from_each_others_passages(prepare, jsonl):
    pairs = [{"query": "otters", "pos": [ANSWER]}, {"query": "paws", "pos": ["Otters have paws"]}]
    result = prepare(jsonl("pairs.jsonl", pairs), "--mine", "--test", 1)
    qrels = read_qrels(result.folder / "qrels.tsv")
    for ranking, pair in zip(result["test"].values(), pairs, strict=True):
        [answer] = [each for each in ranking.candidates if each.label]
        assert (len(ranking), answer.text) == (2, pair["pos"][0])
        assert qrels[ranking.qid] == {answer.docid: 1}


def test_a_lists_docid_does_not_label_another_text(prepare, jsonl, otters):
    candidates = [{"docid": "other", "text": ANSWER, "label": 1}]
    lists = jsonl("lists.jsonl", [{"qid": "q", "query": "granite paws", "candidates": candidates}])
    result = prepare(lists, "--mine", "--corpus", otters / "corpus.jsonl", "--val", 0)
    assert labels(result["train"]["q"]) == [("other", None), ("answer", 1)]


def test_bm25_scores_and_ties():
    corpus = [Candidate(str(n), f"otter {word}") for n, word in enumerate(["aa", "bb", "cc"])]
    [(_, score)] = Bm25(corpus).search("The BB", 10)
    assert score == pytest.approx(math.log(1 + 2.5 / 1.5) / (1 + 1.5), abs=1e-4)
    assert Bm25(corpus).search("otter", 2) == Bm25(corpus[::-1]).search("otter", 3)[:2]
    assert Bm25(corpus).search("the unknown", 10) == []


@pytest.mark.parametrize(
    ("corpus", "row", "message"),
    [
        (CORPUS, ("t", "lost"), "not in the corpus: check the docids"),
        (CORPUS, ("lost", "answer"), "qid 'lost', which is not among the queries"),
        ({"answer": "?"}, ("t", "answer"), "no words to index"),
    ],
)
def test_broken_collections(prepare, beir, corpus, row, message):
    with pytest.raises(InputError, match=message):
        prepare(beir(corpus, QUERIES, train=[row]), "--val", 0)


@pytest.mark.parametrize(
    "pairs",
    [
        {"नदी कहाँ बहती है": "नदी घाटी में बहती है", "रोटी कैसे बेलें": "रोटी को गोल बेलें"},
        {"水獭怎么睡觉": "水獭手拉着手睡觉。", "花岗岩是什么": "花岗岩是一种火成岩。"},
    ],
    ids=["Hindi", "Chinese"],
)
def test_pairs_in_other_scripts(prepare, jsonl, pairs):
    file = jsonl("pairs.jsonl", ({"query": q, "positive": p} for q, p in pairs.items()))
    lists = prepare(file, "--mine", "--test", 1)["test"].values()
    assert {r.query: r.candidates[0].text for r in lists if r.labels[0]} == pairs


@pytest.mark.parametrize(
    ("answer", "other", "is_kept"),
    [
        ("水獭手拉着手睡觉以免被水流冲散", "据说水獭手拉着手睡觉以免被水流冲散了", False),
        ("水獭 दिल", "水獭 दाल", True),
    ],
)
def test_the_guard_in_other_scripts(prepare, beir, answer, other, is_kept):
    folder = beir({"answer": answer, "other": other}, {"q": "水獭"}, train=[("q", "answer")])
    assert ("other" in dict(labels(prepare(folder, "--val", 0)["train"]["q"]))) == is_kept


@pytest.mark.parametrize("language", ["de", "hi", "zh"])
def test_recall_on_xquad(shared, language):
    pairs = [(r.query, r.candidates[0]) for r in read_lists(shared / f"xquad/{language}.jsonl.gz")]
    bm25 = Bm25({answer for _, answer in pairs})
    assert sum(answer in dict(bm25.search(query, 10)) for query, answer in pairs) >= 0.97 * 1190


@pytest.mark.parametrize("side", [["--val", 0], ["--test", 1]])
@pytest.mark.parametrize(
    ("query", "answer", "flags", "message"),
    [
        ("海獭", "answer", [], "For 2, such as '海獭 1', no passage shares a word"),
        ("granite", "answer", [], "no answer is in BM25's top 100"),
        ("otters sleep", "easy", ["--depth", 1], "top 1: try a larger --depth"),
        ("otters", "lost", [], "no answer is in the corpus"),
    ],
)
def test_mostly_useless_lists_are_refused(
    prepare, beir, tmp_path, side, query, answer, flags, message
):
    queries = {"0": "kelp", "1": f"{query} 1", "2": f"{query} 2"}
    rows = [("0", "missed"), ("1", answer), ("2", answer)]
    folder = beir(CORPUS, queries, train=rows, **{"test": rows} if "--test" in side else {})
    with pytest.raises(InputError, match=f"(?s)2 of the 3 lists came out empty.*{message}"):
        prepare(folder, *side, *flags)
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_useless_side_is_refused_beside_a_good_one(prepare, beir):
    queries = {f"{word}{n}": f"{word} {n}" for word in ("kelp", "Tang") for n in range(21)}
    rows = [(qid, "missed") for qid in queries]
    with pytest.raises(InputError, match="20 of the 20 test lists"):
        prepare(beir(CORPUS, queries, train=rows[:21], test=rows[22:]))
