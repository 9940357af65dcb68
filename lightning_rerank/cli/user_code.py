"""A user's own class or function: importing it, and noticing when its source changes."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from site import getsitepackages, getusersitepackages
from typing import Any

from hydra.utils import get_object

from lightning_rerank.basis import digest
from lightning_rerank.errors import InputError
from lightning_rerank.plugins import is_ours

_LIBRARIES = sysconfig.get_path("stdlib"), *getsitepackages(), getusersitepackages()

_imported: dict[str, dict[Path, str]] = {}
"""For each target, the source of its modules as it was when they were imported."""


def import_target(name: str, key: str) -> tuple[Any, str]:
    """The target, and a digest of its file and of the user's files that it imports.

    A sweep's jobs share a process, so files that were edited since an earlier job are imported
    again. The code that runs is then the code that is recorded.
    """
    earlier = _imported.get(name, {})
    if any(not file.exists() or _code(file) != code for file, code in earlier.items()):
        _forget(earlier)
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # Where a user's own file is.
    try:
        target = get_object(name)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{key}._target_: cannot import {name!r}: {error.__cause__ or error}"
        ) from error
    sources: dict[Path, str] = {}
    for module in (inspect.getmodule(target), sys.modules.get(name.rpartition(".")[0])):
        if module and module.__spec__ and not is_ours(module.__name__):
            _gather(module.__spec__, sources)
    _imported[name] = sources
    return target, digest(sorted(sources.values()))


def is_users(name: str) -> bool:
    """As opposed to an installed library's."""
    return _users_module(name.partition(".")[0]) is not None


def _gather(module: ModuleSpec, sources: dict[Path, str]) -> None:
    file = Path(module.origin or "")
    if file.suffix != ".py" or file in sources:
        return
    sources[file] = _code(file)
    for name in _imports(sources[file], module.parent):
        # Looking for a submodule imports its parents, so a library is left at its top.
        parts = name.split(".")
        for length in range(1, len(parts) + 1):
            if not (imported := _users_module(".".join(parts[:length]))):
                break
            _gather(imported, sources)


def _imports(code: str, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)


def _users_module(name: str) -> ModuleSpec | None:
    with suppress(ImportError, ValueError):
        if not is_ours(f"{name}.") and (module := find_spec(name)):
            place = Path(module.origin or next(iter(module.submodule_search_locations or [""])))
            return None if any(map(place.is_relative_to, _LIBRARIES)) else module
    return None


def _code(file: Path) -> str:
    """Without its comments and layout, which change nothing."""
    try:
        return ast.unparse(ast.parse(file.read_bytes()))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from error


def _forget(sources: dict[Path, str]) -> None:
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "") in sources:
            del sys.modules[name]
    for file in sources:  # Bytecode notices only a change of size, or of the second.
        Path(cache_from_source(str(file))).unlink(missing_ok=True)
    invalidate_caches()
