import json
from pathlib import Path

import pytest

from lightning_rerank.cli.prepare import main
from lightning_rerank.data.readers import read_lists


class Prepared:
    def __init__(self, folder):
        self.folder = folder
        self.summary = json.loads((folder / "summary.json").read_text())

    def __getitem__(self, side):
        return {ranking.qid: ranking for ranking in read_lists(self.folder / f"{side}.jsonl")}

    def records(self, side):
        return list(map(json.loads, (self.folder / f"{side}.jsonl").read_text().splitlines()))


@pytest.fixture
def prepare(base, tmp_path):
    def run(*arguments, output="out"):
        main([*map(str, arguments), "-o", str(tmp_path / output), "--tokenizer", str(base)])
        return Prepared(tmp_path / output)

    return run


@pytest.fixture
def jsonl(tmp_path):
    def write(name, records):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(json.dumps(each) + "\n" for each in records))
        return tmp_path / name

    return write


@pytest.fixture
def beir(jsonl, tmp_path):
    """Writes a collection. Each split is rows of qid, docid and, unless it is 1, label."""

    def write(corpus, queries, **splits):
        for name, texts in (("corpus", corpus), ("queries", queries)):
            jsonl(f"beir/{name}.jsonl", ({"_id": i, "text": t} for i, t in texts.items()))
        (tmp_path / "beir/qrels").mkdir(exist_ok=True)
        for name, rows in splits.items():
            lines = ["query-id\tcorpus-id\tscore", *("\t".join((*row, "1")[:3]) for row in rows)]
            (tmp_path / f"beir/qrels/{name}.tsv").write_text("\n".join(lines))
        return tmp_path / "beir"

    return write


@pytest.fixture
def shared():
    folder = Path(__file__).parents[3] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the real data is not beside this checkout")
    return folder
