import pytest

from lightning_rerank.data.trec import read_qrels

ANSWER = "Otters sleep on their backs."
CORPUS = {"answer": ANSWER, "wrong": "Cats sleep all day.", "also": "Otters sleep in kelp."}
USES = {
    "train": ["--val", 0],
    "train, unguarded": ["--val", 0, "--no-guard"],
    "test": ["--test", 1],
}


@pytest.fixture(params=USES)
def mined(request, prepare):
    """Each list's labels by docid, from a collection whose qrels are in `train.tsv`."""

    def mine(folder, *flags):
        result = prepare(
            folder, "--qrels", folder / "qrels/train.tsv", *USES[request.param], *flags
        )
        assert read_qrels(result.folder / "qrels.tsv") == read_qrels(folder / "qrels/train.tsv")
        lists = result[request.param.partition(",")[0]]
        return {qid: {c.docid: c.label for c in each.candidates} for qid, each in lists.items()}

    return mine


def test_a_copy_of_an_answer_is_no_negative(mined, beir):
    copies = {"same": ANSWER, "shouted": "OTTERS  SLEEP ON THEIR BACKS", "misjudged": ANSWER}
    rows = [("q", "answer"), ("q", "misjudged", "0"), ("q", "wrong", "0")]
    folder = beir(CORPUS | copies, {"q": "otters sleep"}, train=rows)
    assert mined(folder) == {"q": {"answer": 1, "also": None, "wrong": 0}}


def test_copies_do_not_crowd_out_the_answer_or_the_negatives(mined, beir):
    corpus = CORPUS | {f"copy{number}": ANSWER for number in range(20)}
    folder = beir(corpus, {"q": "otters sleep backs"}, train=[("q", "copy7")])
    assert mined(folder, "--depth", 2) == {"q": {"copy7": 1, "also": None}}


def test_answers_under_another_qid_are_no_negatives(mined, beir):
    rows = [("a", "answer"), ("a", "also", "0"), ("b", "also")]
    queries = {"a": "otters sleep", "b": "Otters sleep?"}
    assert mined(beir(CORPUS | {"copy": ANSWER}, queries, train=rows)) == {
        "a": {"answer": 1, "wrong": None},
        "b": {"also": 1, "wrong": None},
    }


def test_a_copy_may_lack_the_title_but_not_have_another(mined, beir, jsonl):
    folder = beir({}, {"q": "dense fur"}, train=[("q", "Sea")])
    titles = "Sea", "River", ""
    jsonl("beir/corpus.jsonl", ({"_id": t or "bare", "title": t, "text": "Fur"} for t in titles))
    assert mined(folder) == {"q": {"Sea": 1, "River": None}}


def test_a_query_is_not_its_own_candidate(mined, beir):
    queries = {"post": "Do otters sleep?", "7": "Where otters sleep", "8": "When cats sleep"}
    selves = {"post": "Do otters sleep? Asking for a pup.", "9": "where otters sleep."}
    rows = [("post", "answer"), ("7", "also"), ("8", "wrong")]
    lists = mined(beir(CORPUS | selves | {"8": "Bears sleep in winter."}, queries, train=rows))
    assert lists["post"].keys() == {*CORPUS, "8", "9"}
    assert lists["7"].keys() == {*CORPUS, "8", "post"}
    assert lists["8"].keys() == {*CORPUS, "8", "9", "post"}


def test_a_query_that_is_judged_its_own_answer_stays(mined, beir):
    folder = beir({"q": "otters", "wrong": "no otters"}, {"q": "otters"}, train=[("q", "q")])
    assert mined(folder) == {"q": {"q": 1, "wrong": None}}


def test_a_runs_lists_lose_their_own_query(prepare, beir, tmp_path):
    queries = {"1": "otters sleep", "2": "cats sleep"}
    corpus = CORPUS | {"1": "otters sleep", "2": "Bears sleep."}
    folder = beir(corpus, queries, test=[("1", "answer"), ("2", "wrong")])
    results = "1 Q0 1 1 9 t", "1 Q0 answer 2 8 t", "2 Q0 2 1 9 t", "2 Q0 wrong 2 8 t"
    (tmp_path / "run").write_text("\n".join(results))
    lists = prepare(tmp_path / "run", "--corpus", folder, "--test", 1)["test"].values()
    assert [[c.docid for c in each.candidates] for each in lists] == [["answer"], ["2", "wrong"]]


def test_a_training_query_that_is_left_out_is_still_known(prepare, beir):
    queries = {"a": "otters sleep", "b": "Otters sleep?", "c": "cats"}
    folder = beir(CORPUS, queries, train=[("a", "also"), ("c", "wrong")], test=[("b", "answer")])
    [ranking] = prepare(folder, "--val", 0)["test"].values()
    assert [each.docid for each in ranking.candidates] == ["answer", "wrong"]


def test_another_instruction_makes_another_question(prepare, jsonl):
    records = (
        {"query": "sleep", "instruction": docid, "candidates": [{"text": text, "label": 1}]}
        for docid, text in CORPUS.items()
    )
    lists = prepare(jsonl("in.jsonl", records), "--mine", "--test", 1)["test"].values()
    assert [sorted(each.labels) for each in lists] == [[0, 0, 1]] * 3
