"""A prompt that would not show the query is refused, however it is given."""

import pytest
import yaml

from lightning_rerank import Reranker
from lightning_rerank.errors import InputError
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.rank_llm import read_template
from tests import tiny


def template_file(folder, prefix, suffix=""):
    keys = {"method": "singleturn_listwise", "body": "[{rank}] {candidate}\n"}
    (file := folder / "template.yaml").write_text(
        yaml.safe_dump(keys | {"prefix": prefix, "suffix": suffix})
    )
    return file


@pytest.mark.parametrize(
    ("scorer", "header", "footer"), [("first", "a", "b"), ("set", "{que", "ry}")]
)
def test_the_keys_must_hold_the_query(scorer, header, footer):
    keys = f"scorer.prompt.header='{header}'", f"scorer.prompt.footer='{footer}'"
    with pytest.raises(InputError, match=r"must hold \{query\}"):
        tiny.settings(f"scorer={scorer}", *keys)


@pytest.mark.parametrize(
    ("prefix", "message"),
    [
        ("Rank them.", r"must hold \{query\}"),
        ("Query: {{query}}", r"\{\{query\}\} is plain text to rank_llm: write \{query\}"),
        ("{query} {{num}}", r"\{\{num\}\} is plain text"),
        ("{query} {query!r}", "a field must be plain"),
    ],
)
def test_a_file_must_hold_the_query_as_rank_llm_reads_it(base, tmp_path, prefix, message):
    file = template_file(tmp_path, prefix)
    with pytest.raises(InputError, match=message):
        Reranker.from_pretrained(base, scorer="generate", template=file)
    with pytest.raises(InputError, match=message):
        Blueprint.from_settings(tiny.settings(f"model.name={base}", f"scorer.template={file}"))


def test_a_files_doubled_braces_are_single_ones(tmp_path):
    prompt = read_template(template_file(tmp_path, '{{"q": {{{query}}}}}', "{num}")).prompt
    assert prompt.header.replace("{query}", "gold") == '{"q": {gold}}'
