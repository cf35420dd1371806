"""The nodes that a cluster has, those that its autoscaler can add, and why it has not added them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import ray
import yaml

from visinfer.cluster import internals

Resources = dict[str, float]
_T = TypeVar("_T")
ACCELERATOR = "accelerator_type:"
_NEWS = re.compile(
    r"(?P<fault>Failed to launch \d|Ray installation failed|No available node types).*|Adding \d+ node\(s\) of type.*"
)


@dataclass(frozen=True)
class Kind:
    """`count` nodes with the same resources."""

    name: str
    resources: Resources
    count: int = 1

    @property
    def gpus(self) -> float:
        return self.resources.get("GPU", 0)

    @property
    def shape(self) -> tuple[object, ...]:
        """Equal for a type of node and the live nodes of that type."""
        return self.resources.get("CPU", 0), self.gpus, *accelerators(self.resources)

    def room(self, bundle: Resources) -> int:
        """How many of `bundle` one node holds. Fractions of a GPU do not span cards."""
        rooms = {name: int(self.resources.get(name, 0) / amount + 1e-9) for name, amount in bundle.items() if amount}
        if 0 < bundle.get("GPU", 0) < 1:
            rooms["GPU"] = int(self.gpus) * int(1 / bundle["GPU"] + 1e-9)
        return min(rooms.values())


@dataclass(frozen=True)
class Nodes:
    """The autoscaler can add up to `headroom` of the `addable` nodes. If it is `hidden`, those are unknown."""

    alive: list[Kind]
    addable: list[Kind] = field(default_factory=list)
    headroom: int = 0
    hidden: bool = False
    autoscales: bool = False


def accelerators(resources: Resources) -> list[str]:
    return sorted(name.removeprefix(ACCELERATOR) for name in resources if name.startswith(ACCELERATOR))


def describe(resources: Resources) -> str:
    """As in "1 A100 GPU and 11 CPUs"."""
    gpus, cpus = resources.get("GPU", 0), counted(resources.get("CPU", 0), "CPU")
    return f"{counted(gpus, ' '.join([*accelerators(resources), 'GPU']))} and {cpus}" if gpus else cpus


def counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def alive_nodes() -> dict[str, Kind]:
    """By Ray's id."""
    return {
        node["NodeID"]: Kind("head" if internals.HEAD in node["Resources"] else "worker", node["Resources"])
        for node in ray.nodes()
        if node["Alive"]
    }


def survey() -> Nodes:
    alive, config = list(alive_nodes().values()), _on_head(_autoscaler_config)
    return Nodes(alive) if config is None else nodes_of(alive, config)


def nodes_of(alive: list[Kind], config: dict[str, Any]) -> Nodes:
    """From the autoscaler's configuration, in the form of `cluster.yaml`."""
    types, limit = config.get("available_node_types", {}), config.get("max_workers", 2)
    workers = [node.shape for node in alive if node.name != "head"]
    hidden, addable = not types, []
    for name, given in types.items():
        kind = Kind(name, given.get("resources", {}))
        most = given.get("max_workers", 0 if name == config.get("head_node_type") else limit)
        if most and "CPU" not in kind.resources:
            hidden = True
        elif most > workers.count(kind.shape):
            addable.append(Kind(name, kind.resources, most - workers.count(kind.shape)))
    headroom = max(0, limit - len(workers))
    return Nodes(alive, addable if headroom else [], headroom, hidden, autoscales=True)


def _autoscaler_config() -> dict[str, Any] | None:
    """Empty if an autoscaler runs out of sight, and None if none runs. Ray itself never reports it."""
    options = internals.monitor_options()
    if options is None:
        return {} if internals.monitor_has_run() else None
    if "--autoscaling-config" not in options:
        return None
    file = Path(options["--autoscaling-config"]).expanduser()
    return dict(yaml.safe_load(file.read_text())) if file.is_file() else {}


class AutoscalerNews:
    """What the autoscaler has said since this object was made."""

    def __init__(self) -> None:
        self._offset = _on_head(_read_log, None)[0]
        self.latest, self.is_fault = "", False

    def update(self) -> None:
        self._offset, text = _on_head(_read_log, self._offset)
        for found in _NEWS.finditer(text):
            # The autoscaler tries again every few seconds, which must not hide why it has to.
            if found["fault"] or not self.is_fault:
                self.latest, self.is_fault = found[0].strip()[:500], bool(found["fault"])


def _read_log(offset: int | None) -> tuple[int, str]:
    if not (log := internals.monitor_log()).exists():
        return 0, ""
    size = log.stat().st_size
    with log.open("rb") as file:
        file.seek(size if offset is None else offset if offset <= size else 0)  # a shorter file has been rotated
        text = file.read().decode(errors="replace")
        return file.tell(), text


def _on_head(function: Callable[..., _T], *arguments: object) -> _T:
    if alive_nodes()[ray.get_runtime_context().get_node_id()].name == "head":
        return function(*arguments)
    return ray.get(ray.remote(num_cpus=0, resources={internals.HEAD: 0.001})(function).remote(*arguments))
