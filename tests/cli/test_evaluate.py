import gzip
import json
from pathlib import Path

import pytest

from lightning_rerank.data.trec import read_run
from tests import tiny

DL19 = Path(__file__).parents[3] / "shared" / "data" / "trec-dl19"


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def requests(tmp_path):
    """rank_llm's format, gzipped: one query with 30 candidates and no labels."""
    candidates = [
        {"docid": n, "score": 30 - n, "doc": {"contents": tiny.WORDS[n % 10] * (n // 10 + 1)}}
        for n in range(30)
    ]
    path = tmp_path / "requests.jsonl.gz"
    path.write_bytes(
        gzip.compress(
            json.dumps({"query": {"text": "gold", "qid": 7}, "candidates": candidates}).encode()
        )
    )
    return path


def test_without_labels_it_writes_the_run_alone(evaluate, trained, requests):
    folder = evaluate(f"checkpoint={trained / 'model'}", f"data.test={requests}", "depth=12")
    assert [path.name for path in folder.glob("[!.]*")] == ["run.trec"]
    scores = read_run(folder / "run.trec")["7"]
    order = [int(docid) for docid in sorted(scores, key=scores.get, reverse=True)]
    assert sorted(order[:12]) == list(range(12)) != order[:12]
    assert order[12:] == list(range(12, 30))


def test_the_base_model_is_scored_against_the_full_qrels(
    evaluate, base, requests, tmp_path, capsys
):
    qrels = tmp_path / "qrels.txt"
    qrels.write_text("7 0 0 1\n7 0 unretrieved 1\n8 0 other-query 1\n")
    folder = evaluate(f"model.name={base}", f"data.test={requests}", f"data.qrels={qrels}")
    result, printed = metrics(folder), capsys.readouterr().out
    assert result["first_stage"]["nDCG@10"] == pytest.approx(1 / (1 + 0.63093))
    assert (result["queries"], result["against"]) == (1, "the full qrels")
    assert "0.6131" in printed
    assert f"{result['reranked']['nDCG@10']:.4f}" in printed

    again = evaluate(
        f"run={folder / 'run.trec'}", f"data.test={requests}", f"data.qrels={qrels}", name="again"
    )
    assert metrics(again)["reranked"] == result["reranked"]


@pytest.mark.parametrize(
    ("qid", "text", "of_run", "of_lists"),
    [("post", "gold", 1, 1), ("7", "gold", 0.6309, 1), ("7", "stone", 0.6309, 0.6309)],
)
def test_a_query_is_not_scored_as_its_own_result(evaluate, tmp_path, qid, text, of_run, of_lists):
    run, qrels, lists = (tmp_path / name for name in ("run", "qrels", "lists.jsonl"))
    run.write_text(f"{qid} Q0 {qid} 1 2 t\n{qid} Q0 reply 2 1 t\n")
    qrels.write_text(f"{qid} 0 reply 1\n")
    candidates = [{"docid": qid, "text": text}, {"docid": "reply", "text": "river"}]
    lists.write_text(json.dumps({"qid": qid, "query": "gold", "candidates": candidates}))
    alone = metrics(evaluate(f"run={run}", f"baseline={run}", f"data.qrels={qrels}"))
    both = metrics(evaluate(f"run={run}", f"data.test={lists}", f"data.qrels={qrels}", name="both"))
    scored = alone["reranked"], alone["baseline"], both["reranked"], both["first_stage"]
    expected = [of_run, of_run, of_lists, of_lists]
    assert [each["nDCG@10"] for each in scored] == pytest.approx(expected, abs=1e-4)


def test_order_changes_what_the_model_sees_and_not_the_first_stage(evaluate, trained, gold):
    shared = [f"checkpoint={trained / 'model'}", f"data.test={gold / 'val.jsonl'}"]
    folders = [
        evaluate(*shared, f"order={order}", name=order)
        for order in ("original", "shuffled", "reversed")
    ]
    assert len({(folder / "run.trec").read_text() for folder in folders}) == 3
    validation = metrics(trained)
    assert all(metrics(folder)["first_stage"] == validation["first_stage"] for folder in folders)
    assert metrics(folders[0])["reranked"] == validation["reranked"]
    assert metrics(folders[1])["reranked"] == validation["reranked_shuffled"]
    assert metrics(folders[0])["against"] == "the labels inside the lists"


def test_candidates_below_the_depth_cost_no_passes(evaluate, trained, tmp_path):
    def cost(length):
        candidates = [{"text": "gold " * 60, "label": n % 2} for n in range(length)]
        lists = tmp_path / f"{length}.jsonl"
        lists.write_text((json.dumps({"query": "gold", "candidates": candidates}) + "\n") * 60)
        small = "depth=2", "model.tokens_per_pass=512", "report=false"
        folder = evaluate(
            f"checkpoint={trained / 'model'}", f"data.test={lists}", *small, name=str(length)
        )
        return metrics(folder)["methods"]["reranked"]["cost"]

    assert cost(40)["passes"] == cost(2)["passes"] > 1


def test_an_experiment_that_mixes_training_files_serves_evaluation(evaluate, base, gold):
    folder = evaluate("experiment=distill", f"model.name={base}", f"data.test={gold / 'val.jsonl'}")
    assert metrics(folder)["settings"]["scorer"]["name"] == "set"


def test_a_query_that_the_run_lacks_counts_as_zero_and_is_reported(evaluate, tmp_path, capsys):
    (tmp_path / "run").write_text("1 Q0 a 1 2.0 x\n")
    (tmp_path / "qrels").write_text("1 0 a 1\n2 0 b 1\n")
    folder = evaluate(f"run={tmp_path / 'run'}", f"data.qrels={tmp_path / 'qrels'}")
    assert metrics(folder)["reranked"] == {"nDCG@10": 0.5}
    assert "1 of them are not in the run" in capsys.readouterr().err


def test_a_file_given_under_the_wrong_key_is_not_ignored(evaluate, gold):
    with pytest.raises(SystemExit, match=r"data\.test="):
        evaluate(f"data.val={gold / 'val.jsonl'}")


def test_results_are_not_overwritten_silently(evaluate, trained, gold, command):
    overrides = [f"checkpoint={trained / 'model'}", f"data.test={gold / 'val.jsonl'}"]
    evaluate(*overrides)
    with pytest.raises(SystemExit, match="already holds a run"):
        evaluate(*overrides)
    assert metrics(evaluate(*overrides, "data.limit=2", "overwrite=true"))["queries"] == 2
    with pytest.raises(SystemExit, match="holds a training run"):
        command("evaluate", *overrides, f"output_dir={trained}", "overwrite=true")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scorer=set", "has its own scorer"),
        ("model=smollm2_360m", "has its own base model"),
        ("model.name=other", "has its own base model"),
        ("schedule=single", "26 letters, too few for 30"),
        ("metrics=[nDGC@10]", "nDGC@10"),
        ("run=some.trec", "checkpoint= and order= do not apply"),
    ],
)
def test_settings_that_cannot_apply_are_refused(evaluate, trained, requests, override, message):
    with pytest.raises(SystemExit, match=message):
        evaluate(f"checkpoint={trained / 'model'}", f"data.test={requests}", override)


@pytest.mark.skipif(not DL19.is_dir(), reason="needs the TREC DL19 files beside the repository")
@pytest.mark.parametrize(
    ("run", "expected"),
    [("bm25.top100", 0.5058), ("rankvicuna.bm25", 0.6665), ("gpt-3.5-turbo.bm25", 0.6799)],
)
def test_published_runs_get_their_reference_scores(evaluate, run, expected):
    files = [f"data.test={DL19 / 'bm25.top100.jsonl.gz'}", f"data.qrels={DL19 / 'qrels.txt'}"]
    result = metrics(evaluate(f"run={DL19 / run}.run", *files))
    assert round(result["reranked"]["nDCG@10"], 4) == expected
    assert round(result["first_stage"]["nDCG@10"], 4) == 0.5058
