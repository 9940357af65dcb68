"""Training files that are large enough to be mapped from the cache."""

import os
import pickle
import subprocess
import sys

import msgspec
import pytest
import torch
from msgspec.structs import replace

from lightning_rerank.data.augmentation import Epoch, position_aware
from lightning_rerank.data.labelling import has_signal, only_judged
from lightning_rerank.data.lists import Candidate, fingerprint
from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.splits import read_training_splits
from lightning_rerank.data.store.cache import MAPPED_FROM, VARIABLE, open_shelf
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.errors import InputError
from lightning_rerank.training.targets import all_targets, targets_of
from tests import runs, tiny

COUNT = 600
OPEN = """
import logging, sys
from lightning_rerank.data.readers import ReadOptions
from lightning_rerank.data.store.cache import open_shelf
logging.basicConfig(level="INFO")
print(len(open_shelf(sys.argv[1], None, ReadOptions(), False).index), "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def content():
    """More than one Arrow batch, with unjudged candidates and lists that teach nothing."""
    filler = Candidate("long", "moon " * (MAPPED_FROM // COUNT // 4), label=0)
    lists = [
        replace(each, query=f"query {n}", candidates=(*each.candidates, Candidate("u", ""), filler))
        for n, each in enumerate(tiny.random_lists([1 + n % 7 for n in range(COUNT)]))
    ]
    lists[300] = replace(
        lists[300], query="tides " * 2000, candidates=tiny.ranking("ab", [1, 0]).candidates
    )
    return msgspec.json.Encoder().encode_lines(lists)


@pytest.fixture
def large(tmp_path, content):
    (tmp_path / "data").mkdir()
    (path := tmp_path / "data" / "large.jsonl").write_bytes(content)
    return path


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def first_query(path):
    return open_shelf(str(path), None, ReadOptions(), False)[0].ranking.query


@pytest.mark.parametrize("unjudged", ["zero", "drop"])
def test_mapped_lists_train_as_plain_ones_do(large, unjudged):
    settings = tiny.settings(f"data.train={large}", f"data.unjudged={unjudged}", "data.list_size=4")
    train, val = read_training_splits(settings.data, seed=0)
    whole = read_lists(large)
    assert val.lists == [each for each in whole if each in val.lists]
    plain = [each for each in whole if has_signal(each) and each not in val.lists]
    plain = list(map(only_judged, plain)) if unjudged == "drop" else plain

    handle = pickle.dumps(train)
    assert len(handle) < 1000
    mapped, in_memory = (
        list(Epoch(each, position_aware, 1, 4, 0, 0)) for each in (pickle.loads(handle), plain)
    )
    assert mapped == in_memory
    assert torch.equal(all_targets(train).labels, targets_of(plain).labels)
    for others in (val.lists, val.lists, val.lists[1:]):
        assert train.fingerprint(others) == fingerprint([*plain, *others])


def test_qrels_come_through_the_cache_and_renew_it(large, tmp_path):
    qrels = tmp_path / "qrels.txt"
    data = tiny.settings(f"data.train={large}", f"data.qrels={qrels}").data
    for grade in (1, 2):
        qrels.write_text("".join(f"q{n} 0 d0 {grade}\nq{n} 0 missed 3\n" for n in range(COUNT)))
        train, val = read_training_splits(data, seed=0)
        assert train[0].labels[:2] == [grade, 0]
        assert val.qrels == {each.qid: {"d0": grade, "missed": 3} for each in val.lists}


def test_the_cache_is_made_once_and_follows_its_source(large, cache):
    before = large.stat()
    assert first_query(large) == "query 0"
    [file] = cache.glob("*.arrow")
    written = file.stat().st_mtime_ns
    assert (first_query(large), file.stat().st_mtime_ns) == ("query 0", written)

    large.write_bytes(large.read_bytes().replace(b"query 0", b"query X"))
    os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert first_query(large) == "query X"
    assert len(list(cache.glob("*.arrow"))) == 1
    assert list(large.parent.iterdir()) == [large]


def test_what_was_read_is_told_again_when_the_cache_is_reused(large, caplog):
    large.write_text(
        "Frage,text,rel,context\n" + "".join(f"q,{n * 'a'},{n % 2},\n" for n in range(4100))
    )
    caplog.set_level("INFO")
    for converts in (True, False):
        caplog.clear()
        open_shelf(str(large), None, ReadOptions(columns={"query": "frage"}), False)
        assert ("Converting" in caplog.text) == converts
        assert "'context' may hold passages or labels" in caplog.messages[-2]
        assert caplog.messages[-1] == (
            f"{large}: 1 list, 4,100 candidates, 2,050 answers. "
            "Read as query=Frage, passage=text, label=rel. Not read: context."
        )


def test_other_users_cannot_read_an_entry_and_make_their_own(large, cache, monkeypatch):
    first_query(large)
    monkeypatch.setattr(os, "getuid", lambda: -1)
    first_query(large)
    assert [file.stat().st_mode & 0o777 for file in cache.glob("*.arrow")] == [0o600] * 2


@pytest.mark.parametrize("size", [0, 5000])
def test_a_damaged_cache_is_made_again(large, cache, size):
    first_query(large)
    os.truncate(next(cache.glob("*.arrow")), size)
    assert first_query(large) == "query 0"


def test_bad_data_leaves_no_cache(large, cache, content):
    large.write_bytes(content + b"{broken")
    with pytest.raises(InputError, match=f"line {COUNT + 1}: not valid JSON"):
        first_query(large)
    assert {file.suffix for file in cache.iterdir()} <= {".lock"}


def test_a_cache_that_cannot_be_written_names_the_way_out(large, cache):
    cache.write_text("A file is in the way.")
    with pytest.raises(InputError, match=f"set {VARIABLE}"):
        first_query(large)


def test_after_a_kill_one_of_several_ranks_converts(large, cache):
    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([sys.executable, "-c", OPEN, large], text=True, **pipes)

    with start() as killed:
        while killed.poll() is None and not any(cache.glob("*.partial")):
            pass
        killed.kill()
    for finished in cache.glob("*.arrow"):  # It may have outrun the kill.
        finished.unlink()
    printed = [rank.communicate()[0] for rank in [start() for _ in range(3)]]
    assert all(each.endswith(f"{COUNT} False\n") for each in printed), printed
    assert "".join(printed).count("Converting") == 1
    assert not any(cache.glob("*.partial"))


def test_the_one_list_that_does_not_fit_is_found_before_training(large, train, tmp_path):
    with pytest.raises(SystemExit, match=r"large\.jsonl, line 301: the query alone is too long"):
        train(tmp_path / "run", f"data.train={large}", "data.max_passage_tokens=8")


def test_training_runs_on_a_mapped_file_in_a_read_only_folder(large, train, tmp_path):
    large.write_bytes(large.read_bytes().replace(b"tides ", b"", 1999))
    large.parent.chmod(0o555)
    train(tmp_path / "run", f"data.train={large}", "data.max_passage_tokens=8", "loss=ordinal")
    assert runs.metrics(tmp_path / "run")["steps"] == 3


def test_one_long_list_does_not_pad_all_the_others():
    short, long = tiny.ranking("ab", [1, 0]), tiny.ranking("x" * 5000, list(range(5000)))
    targets = all_targets(TrainingLists.of([short] * 500 + [long] + [short] * 500))
    assert targets.labels.numel() < 14_000
    assert targets.labels[targets.mask].tolist() == [1, 0] * 500 + long.labels + [1, 0] * 500
