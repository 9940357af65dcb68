"""The same as `lightning-rerank train`. `python train.py --help` lists the overrides."""

import sys

from lightning_rerank.cli.main import run

if __name__ == "__main__":
    run("train", sys.argv[1:])
