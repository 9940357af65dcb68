import logging
import shutil

import pytest
import torch
from msgspec.structs import replace
from transformers import AutoModelForSequenceClassification, BertConfig

from lightning_rerank import Reranker
from lightning_rerank.data.labelling import read_labelled
from lightning_rerank.data.lists import Candidate
from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.trec import read_qrels, read_run
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.teacher import load_teacher
from lightning_rerank.preparation.teacher_labels import label
from tests import tiny

EXACT = "--device", "cpu", "--precision", "32-true"


def save_cross_encoder(folder, classes=1, seed=0):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(
        **sizes,
        vocab_size=512,
        num_hidden_layers=1,
        max_position_embeddings=64,
        num_labels=classes,
        initializer_range=0.5,
    )
    torch.manual_seed(seed)
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(folder)
    tokenizer = tiny.tokenizer.__wrapped__()
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    save_cross_encoder(folder := tmp_path_factory.mktemp("teacher"))
    return folder


def scores(ranking):
    return [each.teacher_score for each in ranking.candidates]


@pytest.mark.parametrize("classes", [1, 2])
def test_a_cross_encoder_scores_as_it_does_pair_by_pair(prepare, gold, tmp_path, classes):
    model, tokenizer = save_cross_encoder(folder := tmp_path / "teacher", classes)
    result = prepare(gold / "uneven.jsonl", "--teacher", folder, *EXACT)
    for ranking in result["train"].values():
        for each in ranking.candidates:
            pair = tokenizer(ranking.query, each.text, truncation=True, max_length=64)
            logits = model(torch.tensor([pair.input_ids])).logits[0].tolist()
            expected = logits[0] if classes == 1 else logits[1] - logits[0]
            assert each.teacher_score == pytest.approx(expected, abs=1e-4)
            assert each.label is not None
    marks = {(r["model_labelled"], r["teacher"]) for r in result.records("train")}
    assert marks == {(True, str(folder))}
    assert not any("model_labelled" in record for record in result.records("val"))


def test_half_precision_scores_keep_their_digits(teacher):
    [row] = load_teacher(str(teacher), "cpu", "bf16-mixed").score(tiny.random_lists([20]))
    assert torch.tensor(row).bfloat16().tolist() != row


def test_our_model_teaches_its_own_ranking(prepare, gold, trained):
    result = prepare(gold / "uneven.jsonl", "--teacher", trained / "model", "--limit", 6, *EXACT)
    reranker = Reranker.from_pretrained(trained / "model", device="cpu")
    for ranking in result["train"].values():
        hits = reranker.rank(ranking.query, [each.text for each in ranking.candidates])
        expected = {hit.index: hit.score or len(hits) - rank for rank, hit in enumerate(hits)}
        assert dict(enumerate(scores(ranking))) == pytest.approx(expected, abs=1e-4)
    too_long = sum(len(ranking) > 4 for ranking in result["train"].values())
    assert result.summary["changes"]["Lists whose teacher_score is only a rank"] == too_long > 0


def test_ranks_in_lists_of_different_lengths_make_no_grades(prepare, gold, trained):
    with pytest.raises(InputError, match="gives only an order"):
        prepare(gold / "uneven.jsonl", "--teacher", trained / "model", "--grades", 3)


@pytest.mark.parametrize("kind", ["ours", "cross-encoder"])
def test_a_teacher_reads_a_title_as_part_of_its_passage(trained, teacher, kind):
    score = load_teacher(str(trained / "model" if kind == "ours" else teacher), "cpu", "auto").score
    joined = tiny.ranking(["gold: river", "stone"])
    titled = replace(joined, candidates=(Candidate("d0", "river", "gold"), joined.candidates[1]))
    assert score([titled]) == score([joined]) != score([tiny.ranking(["river", "stone"])])


def test_labelling_goes_on_where_it_stopped(gold, teacher, tmp_path):
    lists, real = read_lists(gold / "train.jsonl", 150), load_teacher(str(teacher), "cpu", "auto")
    scored = []

    def score(chunk):
        scored.append(len(chunk))
        if len(scored) == 2:
            raise KeyboardInterrupt
        return real.score(chunk)

    with pytest.raises(KeyboardInterrupt):
        label(lists, real._replace(score=score), tmp_path / "stopped")
    resumed = label(lists, real._replace(score=score), tmp_path / "stopped")
    assert scored == [64, 64, 64, 22]
    assert resumed == label(lists, real, tmp_path / "straight")


def test_saved_scores_serve_only_their_teacher(prepare, gold, teacher, tmp_path, caplog):
    folder = shutil.copytree(teacher, tmp_path / "teacher")
    arguments = gold / "val.jsonl", "--teacher", folder, "--val", 0, "--overwrite"
    first = scores(prepare(*arguments)["train"]["q0"])
    log = logging.getLogger("lightning_rerank.preparation.teacher_labels")
    log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, log.name):
        assert scores(prepare(*arguments)["train"]["q0"]) == first
    log.removeHandler(caplog.handler)
    assert "Labelling 0 lists" in caplog.text
    save_cross_encoder(folder, seed=1)
    assert scores(prepare(*arguments)["train"]["q0"]) != first


@pytest.fixture
def words(beir):
    corpus = {word: f"gold {word}" for word in tiny.WORDS[:8]}
    queries = {word: f"{word} or gold" for word in corpus}
    return lambda **splits: beir(corpus, queries, **splits)


def test_the_teacher_guards_training_lists_only(prepare, words, teacher):
    folder = words(train=[(word, word) for word in tiny.WORDS[:8]])
    guarded = prepare(folder, "--teacher", teacher)
    unguarded = prepare(folder, "--teacher", teacher, "--no-guard", output="unguarded")
    assert guarded["train"]
    for qid, ranking in unguarded["train"].items():
        [answer] = [each.teacher_score for each in ranking.candidates if each.label]
        assert scores(guarded["train"][qid]) == [s for s in scores(ranking) if s <= answer]
    assert sum(guarded.summary["changes"].values()) > 0
    assert guarded.records("val") == prepare(folder, output="untaught").records("val")


def test_the_teachers_runs_leave_the_judged_lists_alone(prepare, gold, teacher):
    arguments = gold / "uneven.jsonl", "--teacher", teacher, *EXACT
    labelled = prepare(*arguments, "--val", 0, output="labelled")["train"]
    result = prepare(*arguments, "--val", 0.2, "--test", 0.2, "--teacher-runs")
    for side in ("val", "test"):
        run = read_run(result.folder / f"{side}-teacher.trec")
        assert run.keys() == result[side].keys()
        for qid, ranked in run.items():
            expected = {each.docid: each.teacher_score for each in labelled[qid].candidates}
            assert ranked == pytest.approx(expected, abs=1e-4)
            assert list(ranked.values()) == sorted(ranked.values(), reverse=True)
            assert set(scores(result[side][qid])) == {None}
    assert not list(prepare(*arguments, "--overwrite").folder.glob("*.trec"))


def test_the_teachers_runs_need_a_teacher_and_held_out_lists(prepare, gold, teacher):
    with pytest.raises(InputError, match="needs --teacher"):
        prepare(gold / "val.jsonl", "--teacher-runs")
    with pytest.raises(InputError, match="no validation or test lists"):
        prepare(gold / "val.jsonl", "--teacher-runs", "--teacher", teacher, "--val", 0)


def test_ids_that_a_run_cannot_hold_are_refused_before_labelling(prepare, jsonl, teacher, tmp_path):
    lists = jsonl(
        "lists.jsonl", [{"qid": "a b", "query": "gold", "candidates": [{"text": "gold"}]}]
    )
    with pytest.raises(InputError, match="has whitespace"):
        prepare(lists, "--test", 1, "--teacher", teacher, "--teacher-runs")
    assert not list(tmp_path.glob("out/*.sqlite"))


def test_unjudged_queries_are_labelled_on_every_side(prepare, words, teacher):
    folder = words()
    files = "--topics", folder / "queries.jsonl", "--corpus", folder / "corpus.jsonl"
    result = prepare(*files, "--teacher", teacher)
    for side in result.summary["sides"].values():
        assert side["lists"] == side["model_labelled_lists"] == side["lists_with_signal"]
    assert not (result.folder / "qrels.tsv").exists()


def test_the_teachers_scores_replace_the_judgements_of_training_only(prepare, words, teacher):
    arguments = words(train=[(word, word) for word in tiny.WORDS[:8]]), "--teacher", teacher
    judged = prepare(*arguments, "--no-guard")
    taught = prepare(*arguments, "--teacher-only", output="taught")
    options = ReadOptions(qrels=str(taught.folder / "qrels.tsv"), split="train")
    as_trained, _ = read_labelled(str(taught.folder / "train.jsonl"), None, options, list)
    assert [each.ranking.labels for each in as_trained] == list(
        map(scores, judged["train"].values())
    )
    assert taught.records("val") == judged.records("val")
    assert read_qrels(options.qrels).keys() == judged["val"].keys()


def test_grades_are_equally_wide_over_all_the_lists(prepare, jsonl):
    rows = {"a": [-8, -4.1, 8], "b": [-4, 0.5, 3.9], "c": [5, 6]}
    file = jsonl(
        "scored.jsonl",
        (
            {
                "qid": qid,
                "query": qid,
                "candidates": [{"text": "x", "label": 1, "teacher_score": s} for s in row],
            }
            for qid, row in rows.items()
        ),
    )
    result = prepare(file, "--grades", 4, "--val", 0)
    assert list(result.summary["changes"].values()) == [1]
    graded = result["train"]
    assert {qid: each.labels for qid, each in graded.items()} == {
        "a": [0, 0, 3],
        "b": [1, 2, 2],
        "c": [3, 3],
    }
    assert {qid: scores(each) for qid, each in graded.items()} == rows


@pytest.mark.parametrize("mining", [[], ["--mine"]])
def test_grades_need_a_teachers_scores(prepare, jsonl, mining):
    file = jsonl("plain.jsonl", [{"query": "gold", "candidates": [{"text": "gold", "label": 1}]}])
    with pytest.raises(InputError, match="no teacher's scores: add --teacher"):
        prepare(file, "--grades", 4, "--val", 0, *mining)


def test_models_that_cannot_teach(base, tmp_path):
    save_cross_encoder(tmp_path / "nli", classes=3)
    for name, message in [
        (base, "neither"),
        (tmp_path / "nli", "3 classes"),
        (tmp_path, "no such"),
    ]:
        with pytest.raises(InputError, match=message):
            load_teacher(str(name), "cpu", "auto")
