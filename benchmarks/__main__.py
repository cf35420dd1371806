"""`python -m benchmarks [NAME...]` runs the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys
from importlib import import_module

from visinfer.runtime.environment import apply_defaults

NAMES = ("transform", "observe", "networks", "own", "accuracy", "sweep", "commands", "scale")

apply_defaults()
chosen = sys.argv[1:] or NAMES
if not set(chosen) <= set(NAMES):
    sys.exit(f"choose from: {', '.join(NAMES)}")
if len(chosen) == 1:
    import_module(f"benchmarks.{chosen[0]}").run()
else:
    sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in chosen))
