"""Loads what a user names as FILE.py:NAME or package.module:NAME, and knows it by its content."""

import ast
import functools
import hashlib
import importlib
import inspect
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from seqjax.base.errors import UserError, suggestion
from seqjax.base.files import digest


def is_user_code(name: str) -> bool:
    return ":" in name


def load(name: str) -> Any:
    place, _, attribute = name.rpartition(":")
    found = _contents(place, tuple(map(digest, files_of(name).values())))
    if attribute not in found:
        raise UserError(f"{place} has no {attribute}.{suggestion(attribute, found)}")
    return found[attribute]


def files_of(name: str) -> dict[str, Path]:
    """The file itself, then the user's modules that it imports, each by its path as a module.

    Installed libraries are not among them.
    """
    place = name.rpartition(":")[0]
    roots = _roots(place)
    if not place.endswith(".py"):
        waiting = list(_files_of_module(place, roots))[::-1]
    elif (file := Path(place).expanduser()).is_file():
        waiting = [(file.name, file)]
    else:
        raise UserError(f"{name}: there is no file {place}.")
    found: dict[str, Path] = {}
    while waiting:
        relative, file = waiting.pop(0)
        if relative not in found:
            found[relative] = file
            waiting += [f for m in _imports(relative, file) for f in _files_of_module(m, roots)]
    return found


def fingerprints(names: dict[str, str]) -> dict[str, str]:
    """What makes each of these flags' values the same: a built-in's name, or a hash of the code.

    The modules that a flag's file imports have one more, as "FLAG imports".
    """
    hashes = dict(names)
    for flag, name in names.items():
        if is_user_code(name) and (digests := list(map(digest, files_of(name).values()))):
            hashes[flag] = f"{name.rpartition(':')[2]}@{digests[0]}"
            if digests[1:]:
                hashes[f"{flag} imports"] = hashlib.sha256("".join(digests).encode()).hexdigest()
    return hashes


def parameters_of(function: Any) -> dict[str, Any]:
    """With their defaults. Anything that is not called has none."""
    if inspect.isclass(function):  # Flax's metaclass hides a module's signature.
        function = functools.partial(function.__init__, None)
    found = inspect.signature(function).parameters if callable(function) else {}
    return {name: parameter.default for name, parameter in found.items()}


def options_of(function: Any) -> dict[str, Any]:
    """The parameters that become flags."""
    found = parameters_of(function).items()
    return {name: default for name, default in found if type(default) in (bool, int, float, str)}


def call(function: Callable, settings: dict[str, Any], **given: Any) -> Any:
    """Gives it each of `given` and `settings` that it has a parameter for."""
    known = settings | given
    return function(**{name: known[name] for name in parameters_of(function) if name in known})


def _roots(place: str) -> list[Path]:
    """Where the user's own modules may be: beside the file, here, or on PYTHONPATH."""
    beside = [Path(place).expanduser().parent] if place.endswith(".py") else []
    roots = (folder.resolve() for folder in (*beside, Path(), *map(Path, sys.path)))
    # Resolved like the roots, since Python's own folder is often a link.
    installed = [Path(prefix, "lib").resolve() for prefix in (sys.prefix, sys.base_prefix)]
    return [
        r
        for r in roots
        if "site-packages" not in r.parts and not any(map(r.is_relative_to, installed))
    ]


def _files_of_module(module: str, roots: list[Path]) -> Iterator[tuple[str, Path]]:
    """Its packages' files, then its own."""
    parts = [] if module.partition(".")[0] == "seqjax" else module.split(".")
    for stem in ("/".join(parts[: count + 1]) for count in range(len(parts))):
        files = ((n, root / n) for root in roots for n in (f"{stem}/__init__.py", f"{stem}.py"))
        yield from [pair for pair in files if pair[1].is_file()][:1]


def _imports(relative: str, file: Path) -> Iterator[str]:
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}") from error
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = relative.split("/")[: -node.level] if node.level else []
            yield from (".".join(filter(None, [*package, node.module, a.name])) for a in node.names)


@functools.cache
def _contents(place: str, digests: tuple[str, ...]) -> dict[str, Any]:
    """Cached by content, so that unchanged code is the same object and compiles once."""
    for relative in files_of(f"{place}:"):  # They may have been edited since they were imported.
        sys.modules.pop(relative[:-3].removesuffix("/__init__").replace("/", "."), None)
    roots = [str(root) for root in _roots(place)[: 1 + place.endswith(".py")]]
    sys.path[:] = [*roots, *(folder for folder in sys.path if folder not in roots)]
    importlib.invalidate_caches()
    # Python knows its bytecode by size and second, and so could miss a quick edit.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if place.endswith(".py"):
            return runpy.run_path(str(Path(place).expanduser()))
        return vars(importlib.import_module(place))
    except Exception as error:  # A user's code may raise anything.
        raise UserError(f"{place} failed to run: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = before
