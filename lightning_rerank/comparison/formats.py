"""The table for the terminal, Markdown and LaTeX. Users' text stays text in each."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from lightning_rerank.comparison.table import Comparison
from lightning_rerank.evaluation.caveats import MARK
from lightning_rerank.evaluation.report.table import printable

_KEYS_WIDTH = 28  # Past this, columns of keys would squeeze the scores out of a terminal.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {MARK: r"\dag{}"}
)


def for_terminal(comparison: Comparison) -> Group:
    header, keys = comparison.header(), len(comparison.keys)
    rows = [["\n".join(lines) for lines in comparison.cells(row)] for row in comparison.rows]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    if is_stacked := sum(widths[:keys]) > _KEYS_WIDTH:
        for row in rows:
            pairs = zip(header[:keys], row, strict=False)
            row[:keys] = ["\n".join(f"{key}={value}" for key, value in pairs if value)]
        header[:keys], keys = ["settings"], 1

    table = Table(box=box.HORIZONTALS, show_lines=True, pad_edge=False, collapse_padding=True)
    for name in header[:keys]:
        table.add_column(Text(name), overflow="fold", no_wrap=not is_stacked)
    for name in header[keys:]:
        table.add_column(name, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return Group(
        Text(printable(comparison.title), "bold"),
        table,
        *(Text(line, "dim") for line in comparison.legend()),
        *(Text(line, "yellow") for line in comparison.warnings()),
    )


def as_markdown(comparison: Comparison) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    header, keys = comparison.header(), len(comparison.keys)
    table = [
        line(map(_markdown, header)),
        line(["---"] * keys + ["---:"] * (len(header) - keys)),
        *(
            line("<br>".join(map(_markdown, lines)) for lines in comparison.cells(row))
            for row in comparison.rows
        ),
    ]
    notes = map(_markdown, [*comparison.legend(), *comparison.warnings()])
    return "\n\n".join([_markdown(printable(comparison.title)), "\n".join(table), *notes]) + "\n"


def as_latex(comparison: Comparison) -> str:
    """A `tabular` for booktabs, with the notes as comments to make a caption from."""

    def line(cells: Iterable[str]) -> str:
        text = " & ".join(cell.translate(_LATEX) for cell in cells)
        return re.sub(r"(?<![\w/-])-(?=\d)", "$-$", text) + r" \\"

    header, keys = comparison.header(), len(comparison.keys)
    rows = (zip_longest(*comparison.cells(row), fillvalue="") for row in comparison.rows)
    notes = [printable(comparison.title), *comparison.legend(), *comparison.warnings()]
    lines = [
        *(f"% {note}" for note in notes),
        rf"\begin{{tabular}}{{{'l' * keys}{'r' * (len(header) - keys)}}}",
        r"\toprule",
        line(header),
        r"\midrule",
        "\n\\addlinespace\n".join("\n".join(map(line, row)) for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and reads better bare."""
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
