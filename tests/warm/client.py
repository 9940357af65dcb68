"""client.py ADDRESS ARGUMENTS: has the server run `python ARGUMENTS` in this process's place."""

import os
import pickle
import signal
import socket
import sys
from pathlib import Path

address, *arguments = sys.argv[1:]
# The listing includes its own descriptor, which is closed by now.
files = [int(each.name) for each in list(Path("/proc/self/fd").iterdir()) if each.exists()]
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"\0"], files)
    server.sendall(pickle.dumps((arguments, dict(os.environ), Path.cwd(), files)))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: server.send(bytes([number])))
    code = int(server.recv(16))
if code < 0:
    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    signal.raise_signal(-code)
sys.exit(code)
