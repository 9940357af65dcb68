"""The table of rows, and its formats."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from lightning_rerank.comparison.rows import Row
from lightning_rerank.comparison.seed_noise import mean_by_qid
from lightning_rerank.evaluation.caveats import MARK, marked
from lightning_rerank.evaluation.files import FIRST_STAGE, RERANKED, SHUFFLED, Cell
from lightning_rerank.evaluation.report.table import printable
from lightning_rerank.evaluation.significance import ALPHA

SYSTEMS = {FIRST_STAGE: "first stage", RERANKED: "original", SHUFFLED: "shuffled"}
_TEST_COLUMNS = ("difference", "low", "high", "p_holm", "wins", "ties", "losses", "tested_over")

_KEYS_WIDTH = 28  # Past this, columns of keys would squeeze the scores out of a terminal.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, a bare [ or * would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {MARK: r"\dag{}"}
)


class Comparison(Struct, frozen=True):
    title: str
    rows: list[Row]
    baseline: Row | None
    left_out: dict[Path, str]

    @property
    def keys(self) -> list[str]:
        return list(self.rows[0].keys)

    @property
    def systems(self) -> list[str]:
        return [system for system in SYSTEMS if any(row.scores(system) for row in self.rows)]

    @property
    def is_timed(self) -> bool:
        return any(row.seconds is not None for row in self.rows)

    def has_other_queries(self, row: Row) -> bool:
        reference = self._reference
        is_known = row.knows_its_queries and reference.knows_its_queries
        return is_known and row is not reference and not row.has_queries_of(reference)

    def header(self) -> list[str]:
        names = [SYSTEMS[system] for system in self.systems]
        return [*map(printable, self.keys), "runs", *names, *["training"] * self.is_timed]

    def cells(self, row: Row) -> list[list[str]]:
        """The lines of each cell. A score has its test below it."""
        time = "" if row.seconds is None else str(timedelta(seconds=round(row.seconds)))
        return [
            *([printable(value)] for value in row.keys.values()),
            [str(len(row.results))],
            *(list(self._score_lines(row, system)) for system in self.systems),
            *[[time]] * self.is_timed,
        ]

    def records(self) -> Iterator[list[Cell]]:
        columns = ["runs", "seeds", "queries", "baseline", "first_stage"]
        for system in (RERANKED, SHUFFLED):
            name = SYSTEMS[system]
            columns += [name, *(f"{name}_{column}" for column in ("std", *_TEST_COLUMNS))]
        yield [*self.keys, *columns, "training_seconds", "notes"]
        for row in self.rows:
            queries = len(mean_by_qid(row.by_seed(RERANKED))) if row.knows_its_queries else None
            cells: list[Cell] = [*map(_as_number, row.keys.values()), len(row.results)]
            cells += [len(row.seeds), queries, int(row is self.baseline), row.mean(FIRST_STAGE)]
            for system in (RERANKED, SHUFFLED):
                test = row.tests.get(system)
                cells += [row.mean(system), row.spread(system)]
                cells += [*test.numbers, test.scope] if test else [None] * len(_TEST_COLUMNS)
            yield [*cells, row.seconds, "; ".join([*self._notes(row), *_test_notes([row])])]

    def legend(self) -> list[str]:
        lines = []
        if any(len(row.seeds) > 1 for row in self.rows):
            lines.append("Mean ± standard deviation over seeds.")
        if any(row.tests for row in self.rows):
            lines.append(
                "Below a score: the difference from the baseline with its 95% interval, the "
                "t-test's p after Holm's correction, and queries won/tied/lost."
            )
        if any(test.counts_seeds for row in self.rows for test in row.tests.values()):
            lines.append(f"A star marks p under {ALPHA} in a test over both seeds and queries.")
        return lines + [f"{note.capitalize()}." for note in _test_notes(self.rows)]

    def warnings(self) -> list[str]:
        rows_with: dict[str, list[str]] = {}
        for row in self.rows:
            for note in self._notes(row):
                rows_with.setdefault(note, []).append(row.label)
        lines = [
            f"{'Every row' if len(labels) == len(self.rows) else '; '.join(labels)}: {note}."
            for note, labels in rows_with.items()
        ]
        lines += [f"Left out {folder}: {reason}." for folder, reason in self.left_out.items()]
        return list(map(printable, lines))

    @property
    def _reference(self) -> Row:
        return self.baseline or self.rows[0]

    def _notes(self, row: Row) -> Iterator[str]:
        yield from row.notes()
        if self.has_other_queries(row):
            yield f"not comparable with {self._reference.label}: other queries or labels"

    def _score_lines(self, row: Row, system: str) -> Iterator[str]:
        mean, spread = row.mean(system), row.spread(system)
        if mean is None:
            yield ""
            return
        score = marked(f"{mean:.4f}", row.caveats, row.results[0].measure, system)
        yield score if spread is None or system == FIRST_STAGE else f"{score} ± {spread:.4f}"
        if system == FIRST_STAGE:
            return
        if test := row.tests.get(system):
            yield f"{test.difference:+.4f}"
            yield f"p {test.starred_p}, {test.tally}"
            if not test.counts_seeds:
                yield test.scope
        elif row is self.baseline:
            yield "baseline"
        elif self.has_other_queries(row):
            yield "other queries"


def _test_notes(rows: Iterable[Row]) -> list[str]:
    return sorted({test.note for row in rows for test in row.tests.values() if test.note})


def _as_number(value: str) -> Cell:
    """So that a setting of -1 is not guarded as a formula."""
    try:
        return float(value) if value.startswith("-") else value
    except ValueError:
        return value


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
