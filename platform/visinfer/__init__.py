"""Black hole spin and R_high, straight from Event Horizon Telescope visibilities.

Each command is a function here: `visinfer.observe`, `visinfer.sweep`, `visinfer.infer` and so on.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from visinfer.errors import VisinferError
from visinfer.runtime.environment import apply_defaults

if TYPE_CHECKING:
    from visinfer.stages.attribute import attribute
    from visinfer.stages.demo import demo
    from visinfer.stages.doctor import doctor
    from visinfer.stages.ensemble import ensemble
    from visinfer.stages.evaluate import evaluate
    from visinfer.stages.fetch import fetch
    from visinfer.stages.infer import infer
    from visinfer.stages.inspect import inspect
    from visinfer.stages.load_model import load_model
    from visinfer.stages.mock import mock
    from visinfer.stages.observe import observe
    from visinfer.stages.reproduce import reproduce
    from visinfer.stages.sweep import sweep
    from visinfer.stages.ui import ui

__all__ = [
    "VisinferError",
    "attribute",
    "demo",
    "doctor",
    "ensemble",
    "evaluate",
    "fetch",
    "infer",
    "inspect",
    "load_model",
    "mock",
    "observe",
    "reproduce",
    "sweep",
    "ui",
]

apply_defaults()


def __getattr__(name: str) -> Any:
    """Import a stage on first use, so that each command loads only the libraries that it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'visinfer' has no attribute {name!r}")
    return getattr(import_module(f"visinfer.stages.{name}"), name)
