"""A user's own family: the code that makes it, which travels to the workers and into the model as text."""

import builtins
import importlib
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Literal, Self

from pydantic import Field

from visinfer.errors import VisinferError
from visinfer.io.settings import Settings, unknown
from visinfer.runtime.provenance import fingerprint

TRUST_VARIABLE = "VISINFER_TRUST_CODE"


def trusts_code() -> bool:
    return os.environ.get(TRUST_VARIABLE, "").lower() in ("1", "true", "yes")


class Argument(Settings):
    """Of a `build` function. `kind` is the name of its type, where its annotation or its default shows one."""

    name: str
    kind: Literal["int", "float", "bool", "any"]
    required: bool
    default: Any = None


class Definition(Settings):
    """The family `name` is `attribute` of `module`, which is among the `sources` or else is installed.

    It is a `Family`, or a function with these `parameters`. A network of Keras's own layers needs only its
    `architecture` once it is trained. Code runs only if it is `trusted`, which is never stored.
    """

    name: str
    module: str
    attribute: str
    sources: dict[str, str] = Field(default_factory=dict)
    is_family: bool = False
    parameters: dict[str, Argument] = Field(default_factory=dict)
    architecture: str | None = None
    trusted: bool = Field(False, exclude=True)

    def __str__(self) -> str:
        return f"{self.module}{'.py' * bool(self.sources)}:{self.attribute}"

    def trusting(self, trusted: bool) -> Self:
        return self.model_copy(update={"trusted": trusted})

    def load(self) -> Any:
        """Runs the code afresh, and gives the function or class."""
        if not self.trusted:
            raise VisinferError(
                f"the family {self.name!r} needs to run code that is stored in the model ({self}). If you trust "
                f"whoever made it, pass --trust-code, or set {TRUST_VARIABLE}=1"
            )
        with self.running():
            module = _Importer(self.sources).load(self.module) if self.sources else importlib.import_module(self.module)
        if not hasattr(module, self.attribute):
            own = [name for name, each in vars(module).items() if getattr(each, "__module__", "") == module.__name__]
            raise VisinferError(f"{self}: {unknown('name', self.attribute, own)}")
        return getattr(module, self.attribute)

    @contextmanager
    def running(self) -> Iterator[None]:
        """A fault in the user's code becomes one line, with its place there."""
        try:
            yield
        except VisinferError:
            raise
        except (Exception, SystemExit) as error:
            files = {f"{module}.py" for module in self.sources}
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
            place = f"{own[-1].filename}, line {own[-1].lineno}" if own else str(self)
            text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())[:400]
            raise VisinferError(f"{place}: {type(error).__name__}: {text}") from error


class _Importer:
    """Lets the sources import each other under their own names, which no other module sees."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources, self._modules = sources, dict[str, ModuleType]()

    def load(self, name: str) -> ModuleType:
        if name not in self._modules:
            source, file = self._sources[name], f"{name}.py"
            module = self._modules[name] = ModuleType(f"visinfer_own_{fingerprint(self._sources)}_{name}")
            sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up there
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(source, file, "exec"), vars(module))
        return self._modules[name]

    def _import(self, name: str, *arguments: Any, **options: Any) -> ModuleType:
        return self.load(name) if name in self._sources else builtins.__import__(name, *arguments, **options)
