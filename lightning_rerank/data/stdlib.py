"""The embedded data: code search over the installed standard library, so nothing is downloaded.

The first sentence of a function's docstring is the query, its code without the docstring is the
answer, and BM25 supplies the other candidates.
"""

import ast
import re
import sys
import sysconfig
import tokenize
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import replace

from lightning_rerank.data.bm25 import Bm25
from lightning_rerank.data.lists import Candidate, Qrels, RankingList, hashed
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

# In the larger training corpus, the top 10 alone are too hard for a short run to learn from.
_DEPTHS = {"train": 50, "val": 10, "test": 10}
_QUERY_WORDS = range(4, 31)
_SPLIT_SALT = "39"  # Most salts miss 70/10/20, or let one large module fill validation.
_SKIPPED = {
    # Tests, demos and generated tables.
    *("test", "tests", "idlelib", "turtledemo", "encodings", "pydoc_data"),
    # Packaged separately by some distributions.
    *("distutils", "ensurepip", "lib2to3", "tkinter", "turtle", "venv"),
    # Not in every version from 3.11 to 3.13.
    *("aifc", "asynchat", "asyncore", "cgi", "cgitb", "chunk", "crypt", "imghdr", "imp", "mailcap"),
    *("msilib", "nntplib", "pipes", "smtpd", "sndhdr", "sunau", "telnetlib", "uu", "xdrlib"),
    *("_pylong", "_pyrepl"),
}
_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[.?!])\s+|\n\s*\n")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # Splits snake_case and camelCase.


class _Function(NamedTuple):
    name: str
    query: str
    code: str


def code_search(split: SplitName) -> tuple[list[RankingList], Qrels]:
    """BM25's top candidates for each query among the split's own functions, and the qrels.

    No answer is added where BM25 misses it. The lists are in a fixed random order.
    """
    if split not in get_args(SplitName):
        raise InputError(f"split must be train, val or test, not {split!r}")
    functions = [each for each in _distinct_functions() if _split_of(each.name) == split]
    if not functions:
        raise InputError("this Python has no standard library sources; set data.train to a file")
    functions.sort(key=lambda function: hashed(function.name))
    bm25 = Bm25((Candidate(function.name, function.code) for function in functions), _terms)

    lists = []
    for name, query, _ in functions:
        candidates = tuple(
            replace(each, label=float(each.docid == name), score=score)
            for each, score in bm25.search(query, _DEPTHS[split], padded=True)
        )
        origin = f"the embedded {split} data, {name}"
        lists.append(RankingList(name, query, candidates, origin=origin))
    return lists, {function.name: {function.name: 1.0} for function in functions}


def _terms(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _split_of(name: str) -> SplitName:
    # A module and its private half, such as datetime and _pydatetime, stay together.
    package = name.partition(".")[0].removeprefix("_py").lstrip("_")
    bucket = hashed(_SPLIT_SALT + package) % 10
    return "train" if bucket < 7 else "val" if bucket < 8 else "test"


@cache
def _distinct_functions() -> tuple[_Function, ...]:
    """The first of any functions that share a name, query or code, so that splits share none."""
    functions = []
    seen: set[str] = set()
    for module, source in _sources():
        for function in _documented(ast.parse(source), module, source.split("\n")):
            query = " ".join(_WORD.findall(function.query.lower()))
            keys = {function.name, query, "".join(function.code.split())}
            if seen.isdisjoint(keys):
                functions.append(function)
            seen |= keys
    return tuple(functions)


def _sources() -> Iterator[tuple[str, str]]:
    """The name and source of each module. They are read, never imported."""
    root = Path(sysconfig.get_path("stdlib"))
    for package in sorted(sys.stdlib_module_names - _SKIPPED):
        single = root / f"{package}.py"
        for path in [single] if single.is_file() else sorted((root / package).rglob("*.py")):
            parts = path.relative_to(root).with_suffix("").parts
            if _SKIPPED.isdisjoint(parts):
                with tokenize.open(path) as file:
                    yield ".".join(parts).removesuffix(".__init__"), file.read()


def _documented(scope: ast.AST, prefix: str, lines: list[str]) -> Iterator[_Function]:
    """Useful functions and methods. Not nested ones, whose queries are in their parent's code."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            query = _first_sentence(ast.get_docstring(node) or "")
            if _is_useful(query) and not all(map(_is_placeholder, node.body)):
                yield _Function(f"{prefix}.{node.name}", query, _code(node, lines))
        elif isinstance(node, ast.ClassDef):
            yield from _documented(node, f"{prefix}.{node.name}", lines)
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler):
            yield from _documented(node, prefix, lines)


def _first_sentence(docstring: str) -> str:
    return " ".join(_SENTENCE_END.split(docstring, maxsplit=1)[0].split())


def _is_useful(query: str) -> bool:
    """Prose of a sensible length. A doctest or a signature would spell out the function's name."""
    is_code = re.search(r"^[\w.]+\(|>>>|->", query)
    return len(query.split()) in _QUERY_WORDS and not is_code


def _is_placeholder(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value) | ast.Return(value):
            return value is None or isinstance(value, ast.Constant)
    return isinstance(statement, ast.Pass | ast.Raise)


def _code(node: ast.FunctionDef | ast.AsyncFunctionDef, lines: list[str]) -> str:
    """The source from `def` on, dedented, without the docstring or blank lines."""
    docstring = node.body[0]
    header = lines[node.lineno - 1 : docstring.lineno - 1]
    body = lines[docstring.end_lineno : node.end_lineno]
    indent = " " * node.col_offset
    return "\n".join(line.removeprefix(indent) for line in header + body if line.strip())
