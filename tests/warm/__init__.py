"""A stand-in for `python` that starts at once, with torch and the rest already imported.

Importing them takes longer than most tests. A server does it once, and forks for each process.
A small client takes that process's place: it hands over its arguments, environment, folder and
open files, passes signals on, and ends as the fork does.

What a library reads as it is imported, such as HF_HOME, cannot be changed for a warm process.
"""

import multiprocessing
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

_HERE = Path(__file__).parent

python = sys.executable
"""The stand-in, while `serving`."""


@contextmanager
def serving():
    """Ranks that this process spawns are warm too."""
    global python
    if sys.platform != "linux" or torch.cuda.is_available():  # Where a fork is not safe.
        yield
        return
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        script = Path(folder, "python")
        client = shlex.join([sys.executable, "-I", "-S", str(_HERE / "client.py"), address])
        script.write_text(f'#!/bin/bash\nexec {client} "$@"\n')
        script.chmod(0o700)
        with subprocess.Popen(
            [sys.executable, _HERE / "server.py", str(listener.fileno()), script],
            stdin=subprocess.PIPE,  # The server ends when it is closed.
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        ):
            listener.close()  # Should the server die, clients must fail and not wait.
            multiprocessing.set_executable(python := str(script))
            yield
