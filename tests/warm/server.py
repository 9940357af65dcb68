"""server.py LISTENER STAND_IN: imports the libraries, and forks for each client."""

import fcntl
import gc
import multiprocessing
import os
import pickle
import runpy
import select
import signal
import socket
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Thread

_MOST_FILES = 200
# Not wandb: its import makes a folder, which the first fork to end would delete.
_MODULES = (
    "lightning_rerank.cli.train",
    "lightning_rerank.distributed.launch",
    "lightning_rerank.cli.fit",
    "matplotlib.figure",
    "transformers.models.llama.modeling_llama",
)


@cache
def warm_up():
    gc.disable()
    for name in _MODULES:
        import_module(name)
    gc.freeze()
    gc.enable()


def next_client(listener):
    """Returns only in a fork, which is that client's."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        warm_up()
        client, _ = listener.accept()
        if not os.fork():
            listener.close()
            return client
        client.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # Reaps the forks that have ended.
                pass
    os._exit(0)


def fork_for(client):
    """Returns in a further fork, with the client's files, while this process watches over it."""
    received = socket.recv_fds(client, 1, _MOST_FILES)[1]
    with client.makefile("rb", buffering=0) as stream:
        arguments, environment, folder, numbers = pickle.load(stream)
    if child := os.fork():
        watch(child, client)
    client.close()
    os.setpgrp()
    # Out of the way first, as one may have the number that another is to get.
    moved = [fcntl.fcntl(file, fcntl.F_DUPFD, max(numbers) + 1) for file in received]
    for file in received:
        os.close(file)
    for file, number in zip(moved, numbers, strict=True):
        os.dup2(file, number)
        os.close(file)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    return arguments


def watch(child, client):
    def pass_signals_on():
        with suppress(OSError):
            while number := client.recv(1):
                os.kill(child, number[0])
            os.killpg(child, signal.SIGKILL)  # The client was killed.

    Thread(target=pass_signals_on, daemon=True).start()
    with suppress(OSError):
        client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os._exit(0)


def run(arguments):
    """As `python ARGUMENTS` would."""
    while arguments[0] in ("-B", "-u"):
        del arguments[0]
    import_module("torch").seed()  # Forks must not draw alike where new processes would not.
    import_module("numpy").random.seed()
    if arguments[0] == "-c":
        sys.argv, sys.path[0] = ["-c", *arguments[2:]], ""
        exec(arguments[1], {"__name__": "__main__"})
    elif arguments[0] == "-m":
        sys.argv, sys.path[0] = arguments[1:], str(Path.cwd())
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, str(Path(arguments[0]).resolve().parent)
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    listener, stand_in = socket.socket(fileno=int(sys.argv[1])), sys.argv[2]
    sys.path[0] = str(Path(__file__).parents[2])
    arguments = fork_for(next_client(listener))
    sys.executable = stand_in  # For the processes that this one starts in turn.
    multiprocessing.set_executable(stand_in)
    run(arguments)
