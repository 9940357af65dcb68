import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from safetensors.torch import load_file, save_file

from lightning_rerank import Reranker
from lightning_rerank.data.lists import Candidate
from lightning_rerank.errors import InputError
from tests import tiny


@pytest.fixture(scope="module", params=["first", "set"])
def folder(request, train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), f"scorer={request.param}") / "model"


@pytest.fixture(scope="module")
def reranker(folder):
    return Reranker.from_pretrained(folder)


def passages(count, seed=0):
    return [candidate.text for candidate in tiny.random_lists([count], seed)[0].candidates]


@pytest.mark.parametrize(
    "texts", [[], ["river"], ["", " "], ["same"] * 3, passages(4), passages(61)]
)
def test_any_number_of_passages_comes_back(reranker, texts):
    hits = reranker.rank("gold", texts)
    assert sorted(hit.index for hit in hits) == list(range(len(texts)))
    assert all(hit.text == texts[hit.index] and hit.grade is None for hit in hits)
    if reranker.method.width(len(texts)) == len(texts):
        assert all(better.score > worse.score for better, worse in pairwise(hits))
    else:
        assert {hit.score for hit in hits} == {None}


def test_a_title_is_read_as_training_reads_it(reranker):
    titled = [
        {"title": "gold", "text": "river", "url": 1},
        {"title": None, "text": "cloud"},
        "amber",
    ]
    hits = reranker.rank("gold", titled)
    joined = reranker.rank("gold", [Candidate("", "river", "gold").passage, "cloud", "amber"])
    assert [(hit.index, hit.score) for hit in hits] == [(hit.index, hit.score) for hit in joined]
    assert {(hit.title, hit.text) for hit in hits} == {
        ("gold", "river"),
        ("", "cloud"),
        ("", "amber"),
    }


def test_many_queries_rank_as_each_does_alone_and_from_any_thread(reranker):
    queries, texts = tiny.WORDS[:6], [passages(count, count) for count in (3, 0, 11, 4, 1, 9)]
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(reranker.rank, queries, texts))
    for together, hits in zip(reranker.rank_many(queries, texts), alone, strict=True):
        assert [hit.index for hit in together] == [hit.index for hit in hits]
        assert [hit.score for hit in together] == pytest.approx(
            [hit.score for hit in hits], abs=1e-4
        )


def test_top_k_cuts_and_an_instruction_counts(reranker):
    hits = reranker.rank("gold", passages(4))
    assert reranker.rank("gold", iter(passages(4)), top_k=2) == hits[:2]
    assert reranker.rank("gold", passages(4), instruction="Prefer rivers.") != hits


@pytest.mark.parametrize(
    ("queries", "texts", "message"),
    [
        (["q"], ["one passage"], "passages must be a list of strings, not one string"),
        (["q"], [["a", None]], r"passages\[1\] must be a string, not NoneType"),
        (["q"], [{"text": "a"}], "passages must be a list, not one mapping"),
        (["q"], [[{"body": "a"}]], r'passages\[0\] needs a "text"'),
        (["q"], [[{"text": "a", "title": 1.5}]], r'\["title"\] must be a string, not float'),
        (["q", "r"], [["a"]], "2 queries came with 1 lists"),
        (["river " * 2000], [["a"]], "context holds 1024"),
    ],
)
def test_bad_arguments_are_named(reranker, queries, texts, message):
    with pytest.raises(InputError, match=message):
        reranker.rank_many(queries, texts)


@pytest.mark.parametrize("schedule", ["auto", "window", "single", "tournament", "pairwise"])
def test_with_shuffles_every_schedule_ignores_the_input_order(folder, schedule):
    reranker = Reranker.from_pretrained(folder, schedule=schedule, window=4, settle=3, shuffles=2)
    texts = passages(7)
    forward, backward = (reranker.rank("gold", each) for each in (texts, texts[::-1]))
    assert [hit.text for hit in forward] == [hit.text for hit in backward]
    assert [hit.index for hit in forward] == [6 - hit.index for hit in backward]


def test_a_long_document_scores_as_its_best_passage(folder):
    reranker = Reranker.from_pretrained(folder, max_passages=3, max_passage_tokens=4)
    parts = ["river stone cloud", "maple tiger piano", "lemon gold"]
    document = " ".join(parts)
    (hit,) = reranker.rank("gold", [document])
    assert (hit.index, hit.text) == (0, document)
    assert hit.score == pytest.approx(reranker.rank("gold", parts)[0].score, abs=1e-5)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"schedule": "ladder"}, "Invalid enum value 'ladder'"),
        ({"aggregate": "vote"}, "aggregate: Invalid enum value 'vote'"),
        ({"shuffles": -1}, "shuffles: Expected `int` >= 0"),
        ({"group": 1}, "group: Expected `int` >= 2"),
        ({"sorts": []}, "sorts: Expected `array` of length >= 1"),
        ({"max_passages": 0}, "max_passages: Expected `int` >= 1"),
        ({"seed": -1}, "seed must be an integer of at least 0"),
    ],
)
def test_bad_options_are_named(trained, option, message):
    with pytest.raises(InputError, match=message):
        Reranker.from_pretrained(trained / "model", **option)


def test_a_runs_folder_points_to_its_model(trained):
    with pytest.raises(InputError, match=r"did you mean .*model\?"):
        Reranker.from_pretrained(trained)


def test_a_newer_format_is_refused(trained, tmp_path):
    spec = shutil.copytree(trained / "model", tmp_path / "model") / "reranker.json"
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99: upgrade"):
        Reranker.from_pretrained(spec.parent)


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
def test_an_adapter_that_lacks_a_weight_is_refused(trained, tmp_path):
    adapter = shutil.copytree(trained / "model", tmp_path / "model") / "adapter_model.safetensors"
    weights = load_file(adapter)
    missing, _ = weights.popitem()
    save_file(weights, adapter)
    with pytest.raises(InputError, match=missing):
        Reranker.from_pretrained(adapter.parent)
