"""A table of text, which the terminal and the page both show."""

from typing import NamedTuple

from rich import box
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lightning_rerank.evaluation.significance import PairedTest

TEST_COLUMNS = ["difference [95% interval]", "p", "W/T/L"]


class Table(NamedTuple):
    """The first column names the rows. A short row ends in empty cells."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def __rich__(self) -> RichTable:
        names, *numbers = (Text(printable(each)) for each in self.header)
        table = RichTable(
            Column(names, overflow="fold"),
            *(Column(each, justify="right", overflow="fold") for each in numbers),
            title=Text(printable(self.title), "bold"),
            caption=Text(self.note, "dim"),
            title_justify="left",
            caption_justify="left",
            box=box.SIMPLE_HEAD,
            collapse_padding=True,
            pad_edge=False,
            show_edge=False,
        )
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        return table


def cells_of(test: PairedTest | None) -> list[str]:
    if test is None:
        return []
    return [f"{test.difference:+.4f}", test.starred_p.replace(" ", ""), test.tally]


def printable(text: str) -> str:
    """Users' line breaks and control characters, as escapes."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
