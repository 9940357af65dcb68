"""The same as `lightning-rerank evaluate`. `python evaluate.py --help` lists the overrides."""

import sys

from lightning_rerank.cli.main import run

if __name__ == "__main__":
    run("evaluate", sys.argv[1:])
