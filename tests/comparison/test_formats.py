import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lightning_rerank.cli.compare import main

AWKWARD = "=[/b]|<i>*x* $\\y$ _z_ 5%&\n\x1b"
SHOWN = r"=[/b]|<i>*x* $\y$ _z_ 5%&\n\x1b"
KEY = "scorer.prompt.system"


@pytest.fixture(autouse=True)
def _two_rows(run):
    run("a", keys={KEY: AWKWARD}, scores=[0.5] * 4)
    run("b", keys={KEY: "plain"}, scores=[0.6, 0.7, 0.6, 0.7], reranked_shuffled=[0.5] * 4)


def test_the_terminal(capsys):
    main(["."])
    out = capsys.readouterr().out
    for text in (SHOWN, "0.6500", "+0.1500 [+0.0581, +0.2419]", "p 0.028, 4/0/0", "0:01:00"):
        assert text in out


@pytest.mark.parametrize("name", ["terminal", "markdown", "csv", "latex"])
def test_one_seed_a_row_gets_no_star_and_says_what_is_tested(capsys, name):
    main([".", "--format", name])
    out = " ".join(capsys.readouterr().out.split())
    assert "queries only" in out
    assert "only the queries are tested" in out
    assert not re.search(r"\d[\\{]?\*", out)


def test_csv(compare):
    assert compare(".")[0][0][KEY] == f"'{AWKWARD}"


def test_markdown():
    main([".", "-o", "new/table.md"])
    html = MarkdownIt().enable("table").render(Path("new/table.md").read_text())
    page = ElementTree.fromstring(f"<p>{html.replace('<br>', '<br/>')}</p>")
    first, second = ([list(cell.itertext()) for cell in row] for row in page.find(".//tbody"))
    assert first[0] == [SHOWN]
    assert second[3] == ["0.6500", "+0.1500 [+0.0581, +0.2419]", "p 0.028, 4/0/0", "queries only"]


def test_latex():
    main([".", "-o", "table.tex"])
    lines = Path("table.tex").read_text().splitlines()
    assert lines[lines.index(r"\midrule") + 1] == (
        r"={[}/b{]}\textbar{}\textless{}i\textgreater{}{*}x{*} \$\textbackslash{}y\$ \_z\_ 5\%\&"
        r"\textbackslash{}n\textbackslash{}x1b & 1 & 0.2500 & 0.5000 & 0.5000 & 0:01:00 \\"
    )
    assert r"\begin{tabular}{lrrrrr}" in lines
    main([".", "--baseline", "b", "-o", "table.tex"])
    assert "& $-$0.1500 {[}$-$0.2419, $-$0.0581{]} &" in Path("table.tex").read_text()


def test_the_plot_takes_no_label_for_mathematics():
    main([".", "-o", "plot.svg"])
    assert f"{KEY}=plain" in Path("plot.svg").read_text()
