import json
import os
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.runs import finish, free_port, metrics, start, wait_for, wandb_records

OFFLINE = ["logger=wandb", "logger.options.mode=offline"]
KEY = "0" * 40


def account(home, key, port):
    """An environment in which W&B is a local port, and the user's own key is out of sight."""
    service = {"WANDB_API_KEY": key, "WANDB_BASE_URL": f"http://127.0.0.1:{port}"}
    return service | {"HOME": home, "NETRC": home / "netrc"}


def keys(records):
    return {item.key or item.nested_key[0] for each in records["history"] for item in each.item}


def test_it_logs_the_whole_picture_but_no_text_and_no_weights(train, tmp_path):
    records = wandb_records(train(tmp_path, *OFFLINE))
    terms = ("loss", "rank", "lm", "lr", "grad_norm", "tokens_per_second", "memory_gb")
    wanted = {*(f"train/{term}" for term in terms), "val/nDCG@10", "val/nDCG@10_shuffled"}
    assert wanted | {"propensity"} <= keys(records)
    assert not records["artifact"]
    files = [path for path in (tmp_path / "wandb").rglob("*") if path.is_file()]
    assert not any(b" stone" in path.read_bytes() for path in files)


def test_the_model_and_the_test_scores_join_the_same_run(train, gold, tmp_path):
    asked = ["logger.upload_model=true", f"data.test={gold / 'val.jsonl'}"]
    records = wandb_records(train(tmp_path, *OFFLINE, *asked))
    assert len(records["run"]) == 1
    assert "reranked/nDCG@10" in keys(records)
    (artifact,) = records["artifact"]
    assert "adapter_model.safetensors" in [entry.path for entry in artifact.manifest.contents]


def test_a_failed_run_shows_as_failed(train, tmp_path):
    with pytest.raises(SystemExit, match="Try a lower"):
        train(tmp_path, *OFFLINE, "optim.lr=1e30")
    assert wandb_records(tmp_path)["exit"][0].exit_code == 1


@pytest.mark.slow
def test_a_resumed_run_is_the_same_run(arguments, train, tmp_path):
    overrides = [*OFFLINE, "trainer.max_steps=150", "validate_every=30"]
    process = start(*arguments(tmp_path, *overrides))
    wait_for(process, "Step 30: validation")
    process.terminate()
    finish(process, 143)
    first, second = wandb_records(train(tmp_path, *overrides))["run"]
    assert first.run_id == second.run_id


@pytest.mark.slow
def test_with_no_key_it_does_not_wait_at_a_terminal(arguments, tmp_path):
    environment = account(tmp_path, "", free_port()) | {"TERM": "xterm"}
    keyboard, terminal = os.openpty()
    overrides = arguments(tmp_path / "run", "logger=wandb")
    finish(start(*overrides, environment=environment, stdin=terminal, stderr=terminal))
    assert b"W&B is offline for this run" in os.read(keyboard, 4096)


@pytest.mark.slow
def test_with_no_server_it_goes_on_offline(arguments, tmp_path):
    environment = account(tmp_path, KEY, free_port())
    soon = "+logger.options.settings.init_timeout=2"
    process = start(*arguments(tmp_path / "run", "logger=wandb", soon), environment=environment)
    assert "W&B is offline for this run" in finish(process)
    assert metrics(tmp_path / "run")["steps"] == 3
    assert "train/loss" in keys(wandb_records(tmp_path / "run"))


class Service(BaseHTTPRequestHandler):
    """Says enough for a run to start. It refuses files, and is slow to refuse an artifact."""

    refused = b"createRunFiles|Artifact"

    def do_POST(self):
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if b"createArtifact(" in request:
            time.sleep(2)
        if re.search(self.refused, request):
            self.send_error(400)
            return
        project = {"id": "p", "name": "project", "entity": {"id": "e", "name": "team"}}
        data = {"upsertBucket": {"bucket": {"id": "r", "name": "r", "project": project}}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data | {"viewer": {"entity": "team"}}}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_connection_that_dies_during_the_run_does_not_hang_it(arguments, tmp_path):
    soon = ["+logger.options.settings.finish_timeout=2", "trainer.max_steps=20"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        Thread(target=server.serve_forever).start()
        environment = account(tmp_path, KEY, server.server_port)
        process = start(
            *arguments(tmp_path / "run", "logger=wandb", *soon), environment=environment
        )
        try:
            assert "Syncing run" in wait_for(process, "steps of 4")
        finally:
            server.shutdown()
    finish(process)
    assert metrics(tmp_path / "run")["steps"] == 20


@pytest.mark.parametrize(
    ("refused", "reason"),
    [(Service.refused, "400"), (b"createRunFiles", "validation error")],
    ids=["a late answer", "an answer that makes no sense"],
)
@pytest.mark.slow
def test_a_models_upload_is_waited_for_and_never_stops_the_job(
    arguments, tmp_path, monkeypatch, refused, reason
):
    monkeypatch.setattr(Service, "refused", refused)
    asked = ["logger=wandb", "logger.upload_model=true"]
    asked += ["+logger.options.settings.finish_timeout=0.5"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        Thread(target=server.serve_forever).start()
        environment = account(tmp_path, KEY, server.server_port)
        try:
            printed = finish(start(*arguments(tmp_path / "run", *asked), environment=environment))
        finally:
            server.shutdown()
    assert re.search(f"W&B has not confirmed the upload.*{reason}", printed), printed
    assert metrics(tmp_path / "run")["steps"] == 3
