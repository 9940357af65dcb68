"""Starting `train.py` as a process, and reading what a run wrote."""

import csv
import json
import os
import re
import socket
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests import warm

TRAIN = Path(__file__).parents[1] / "train.py"


def start(*arguments, script=TRAIN, launcher=(), environment=None, cold=False, **options):
    """A `cold` process is a new Python, which takes seconds to import what it needs."""
    return subprocess.Popen(
        [sys.executable if cold else warm.python, *map(str, [*launcher, script, *arguments])],
        env=os.environ | {key: str(value) for key, value in (environment or {}).items()},
        stdout=subprocess.PIPE,
        text=True,
        **{"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT} | options,
    )


def finish(process, code=0):
    """Returns what it printed."""
    try:
        printed = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == code, printed
    return printed


def wait_for(process, words):
    printed = ""
    while words not in printed:
        line = process.stdout.readline()
        assert line, printed
        printed += line
    return printed


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def logged(folder, column):
    with (folder / "logs" / "metrics.csv").open() as file:
        return [float(row[column]) for row in csv.DictReader(file) if row[column]]


def adapter(folder, model="checkpoints/last", only=""):
    (file,) = (folder / model).glob("*.safetensors")
    weights = load_file(file)
    return torch.cat([weights[name].flatten() for name in sorted(weights) if only in name])


def checkpoint(folder):
    return torch.load(folder / "checkpoints" / "last.ckpt", "cpu", weights_only=True)


def card_code(folder, monkeypatch):
    """What the card's code defines, when it is run in the export's folder."""
    code = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1]
    assert not re.search("lightning|peft", code)
    monkeypatch.chdir(folder)
    exec(code, names := {})
    return names


def wandb_records(folder):
    """What the offline W&B runs in `folder` would upload, by kind."""
    from wandb.proto.wandb_internal_pb2 import Record

    records = defaultdict(list)
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        # LevelDB's log format: blocks of 32 KiB, in which each fragment has a header of 7 bytes.
        data, at, pending = path.read_bytes(), 7, b""
        while at + 7 <= len(data):
            if (room := -at % 2**15) and room < 7:
                at += room
                continue
            length, kind = struct.unpack_from("<HB", data, at + 4)
            pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
            if kind in (1, 4):  # A whole record, or the last part of one.
                record, pending = Record.FromString(pending), b""
                name = record.WhichOneof("record_type")
                records[name].append(getattr(record, name))
    return records
