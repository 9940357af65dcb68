"""Keeps glibc's heap from fragmenting, which costs CPU training a sixth of its memory.

Aligning a tensor leaves slivers beside it. glibc's thread cache hands them to autograd's small,
long-lived objects, and the tensor's space can then never be merged and reused. The cache can be
turned off only before a process starts.
"""

import os
import platform
import sys

LEAN_HEAP = {
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    # oneDNN and torch each keep 1,024 kernels on that heap, and a step uses under a hundred.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}


def restart_with_lean_heap() -> None:
    """Leaves alone a user's own tunables, and a debugger or notebook that runs the script."""
    options, command = sys.orig_argv[1 : -len(sys.argv)], sys.orig_argv[-len(sys.argv) :]
    is_script = command == sys.argv and set(options) <= {"-u"}
    if is_script and "GLIBC_TUNABLES" not in os.environ and platform.libc_ver()[0] == "glibc":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], LEAN_HEAP | os.environ)
