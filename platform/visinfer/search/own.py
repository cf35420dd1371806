"""Finding the code that a search space's `build` names."""

import ast
import importlib.util
import inspect
import re
import sysconfig
from pathlib import Path
from typing import Any

from visinfer.errors import VisinferError, reading
from visinfer.io.delimited import decode
from visinfer.io.location import Location
from visinfer.models.definition import Argument, Definition
from visinfer.models.families import FAMILIES
from visinfer.models.family import Family

MAX_SOURCE_BYTES = 1_000_000
# They are columns of the leaderboard, or mean something else in a search space.
_RESERVED = re.compile(r"family|build|arguments|trial|status|error|score|(rmse|r2)_.*")
_KINDS = {"bool": "bool", "int": "int", "float": "float"}


def find_definition(name: str, build: Any, folder: Location) -> Definition:
    """`build` is "FILE.py:NAME", relative to `folder`; "MODULE:NAME"; or the function or class itself."""
    if name in FAMILIES or not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,59}", name):
        raise VisinferError("a family of your own needs a name of letters, digits and hyphens that is not built in")
    place, _, attribute = _reference(build).rpartition(":")
    if not place or not attribute.isidentifier():
        raise VisinferError(f"must be FILE.py:NAME or MODULE:NAME, as in mine.py:build; got {build!r}")
    file: Location | None
    if place.endswith(".py"):
        file = Location.of(place) if re.match(r"[/~]|\w+://", place) else folder / place
    else:
        file = _file_of(place)
    sources = _sources(file, {}) if file else {}
    found = Definition(
        name=name, module=file.stem if file else place, attribute=attribute, sources=sources, trusted=True
    )
    built = found.load()
    if isinstance(built, type) and issubclass(built, Family):
        return found.model_copy(update={"is_family": True})
    if not callable(built) or isinstance(built, type):
        raise VisinferError(f"{found} must be a function, `def build(inputs, *, units)`, or a subclass of Family")
    return found.model_copy(update={"parameters": _parameters(built, found)})


def _reference(build: Any) -> str:
    if not callable(build):
        return str(build)
    file = getattr(inspect.getmodule(build), "__file__", None)
    if not file or build.__module__ == "__main__" or not getattr(build, "__qualname__", "").isidentifier():
        raise VisinferError("the workers and the model need its source, so define it at the top of a file of its own")
    return f"{build.__module__ if '.' in build.__module__ else file}:{build.__qualname__}"


def _file_of(module: str) -> Location | None:
    """A module that is one file, and is not installed, travels as that file."""
    try:
        found = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        found = None
    if not found:
        raise VisinferError(f"no module {module!r} is installed; name a file as {module}.py")
    origin = Path(found.origin or "")
    is_installed = any(origin.is_relative_to(sysconfig.get_path(kind)) for kind in ("purelib", "platlib", "stdlib"))
    return Location.of(origin) if origin.name == f"{module}.py" and not is_installed else None


def _sources(file: Location, found: dict[str, str]) -> dict[str, str]:
    """Its text, and that of the files beside it that it imports."""
    with reading(file, "Python source"):
        found[file.stem] = decode(file.read(MAX_SOURCE_BYTES))
        try:
            nodes = list(ast.walk(ast.parse(found[file.stem])))
        except SyntaxError as error:
            raise VisinferError(f"line {error.lineno}: {error.msg}") from None
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}
    for name in sorted(names):
        if name not in found and (file.parent / f"{name}.py").exists():
            _sources(file.parent / f"{name}.py", found)
    return found


def _parameters(build: Any, definition: Definition) -> dict[str, Argument]:
    """Those after the inputs. One whose default is no plain value keeps it, and cannot be searched."""
    every = list(inspect.signature(build).parameters.values())
    if not every or every[0].kind in (every[0].KEYWORD_ONLY, every[0].VAR_KEYWORD):
        raise VisinferError(f"{definition} must take the inputs first, as in `def build(inputs, *, units)`")
    parameters = {}
    for each in every[1:]:
        required = each.default is each.empty
        if each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) or not (required or is_plain(each.default)):
            continue
        if _RESERVED.fullmatch(each.name):
            raise VisinferError(f"{definition}: the name {each.name!r} is taken; call that argument something else")
        annotation = getattr(each.annotation, "__name__", str(each.annotation))
        # A default of 0 does not say that 0.5 is wrong.
        guessed = "float" if each.annotation is each.empty and isinstance(each.default, float) else "any"
        kind: Any = _KINDS.get(annotation, guessed)
        default = None if required else each.default
        parameters[each.name] = Argument(name=each.name, kind=kind, required=required, default=default)
    return parameters


def is_plain(value: Any) -> bool:
    """A number, text, a truth value or nothing, or a list of such."""
    return all(map(is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, int | float | str | None)
