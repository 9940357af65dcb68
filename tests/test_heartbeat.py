import pytest
from rich.console import Console

from lightning_rerank import heartbeat
from lightning_rerank.cli.main import run
from lightning_rerank.cli.process import set_up_process


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS_BETWEEN_LINES", 0)


def test_a_log_hears_little_of_quick_work(train, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(heartbeat, "SECONDS_BETWEEN_LINES", 3600)
    train(tmp_path)
    assert " of 3: loss" not in capsys.readouterr().err


@pytest.mark.usefixtures("impatient")
def test_a_log_follows_training_and_evaluation(train, gold, tmp_path, capsys):
    train(tmp_path, f"data.test={gold / 'val.jsonl'}", "data.limit=12")
    logged = capsys.readouterr().err
    assert "Step 2 of 3: loss " in logged
    assert ": 12 of 12 queries." in logged


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_terminal_is_left_to_the_progress_bar(monkeypatch, capsys, is_terminal):
    set_up_process()
    monkeypatch.setattr(heartbeat, "get_console", lambda: Console(force_terminal=is_terminal))
    heartbeat.Heartbeat()("Half way.")
    assert capsys.readouterr().err == ("" if is_terminal else "Half way.\n")


@pytest.mark.usefixtures("impatient")
def test_a_log_follows_a_teacher(trained, base, gold, tmp_path, capsys):
    options = "--teacher", trained / "model", "--tokenizer", base, "--limit", 70, "--val", 0
    run("prepare", [*map(str, (gold / "train.jsonl", *options, "-o", tmp_path))])
    assert "Labelled 64 of 70 lists.\nLabelled 70 of 70 lists." in capsys.readouterr().err
