"""What each piece of work asks of the cluster, how many run at once, and which nodes that rents."""

from dataclasses import dataclass, field, replace
from typing import Any

from visinfer.cluster.nodes import ACCELERATOR, Kind, Nodes, Resources, accelerators, counted, describe
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.runtime.request import Request

# The autoscaler starts any node that fits a bundle, however large or dear. These resources, which the cluster files
# declare, steer it: to nodes without a GPU, and to a GPU node that is not the largest.
CPU_ONLY, SMALL = "cpu_only", "small"
# A node has one unit of those and of its accelerator type, however many trainings it holds.
SHARE = 0.001
_PREFERRED = "A100"
# TensorFlow never frees a compiled program, which is about 40 MB for each training, so processes are replaced. While
# one is, the autoscaler may see its successor waiting and rent another node. Rented GPUs come with the memory to put
# that off.
_TRAININGS_PER_PROCESS, _TRAININGS_PER_RENTED_GPU = 10, 200


@dataclass(frozen=True)
class Slot:
    """`count` workers, each with a Ray resource `bundle`. The autoscaler is expected to add the nodes in `rents`.

    A worker must see the `shared` paths, and trains with the Keras `backend`, if one is named.
    """

    bundle: Resources
    count: int
    request: Request
    rents: list[Kind] = field(default_factory=list)
    autoscales: bool = False
    shared: tuple[Location, ...] = ()
    backend: str | None = None
    node_id: str | None = None

    @property
    def gpus(self) -> float:
        return self.bundle.get("GPU", 0)

    @property
    def trainings_per_process(self) -> int:
        return max(_TRAININGS_PER_PROCESS, int(_TRAININGS_PER_RENTED_GPU * self.gpus) * self.autoscales)

    @property
    def options(self) -> dict[str, Any]:
        """For a Ray task or actor."""
        custom = {name: amount for name, amount in self.bundle.items() if name not in ("CPU", "GPU")}
        place = {"label_selector": {"ray.io/node-id": self.node_id}} if self.node_id else {}
        return {"num_cpus": self.bundle["CPU"], "num_gpus": self.gpus, "resources": custom} | place

    def __str__(self) -> str:
        text = f"on {'GPUs' if self.gpus else 'CPUs'}, {self.count} at a time, each with {describe(self.bundle)}"
        if self.gpus:
            text += f": {counted(self.gpus * self.count, 'GPU')} in all (--max-gpus {self.request.max_gpus})"
        rents = [f"{counted(kind.count, f'{kind.name} node')} of {describe(kind.resources)}" for kind in self.rents]
        return f"{text}." + (f" It rents up to {', and '.join(rents)}." if rents else "")


def plan_slot(nodes: Nodes, request: Request, pieces: int) -> Slot:
    """For that many pieces of work. Fails at once if no node could ever run one, where Ray would wait for ever."""
    every = [*nodes.alive, *nodes.addable]
    on_gpus = request.names_a_gpu or (request.max_gpus and any(kind.gpus for kind in every))
    gpus = float(bool(on_gpus)) if request.gpus is None else request.gpus
    bundle: Resources = {}
    if gpus:
        pieces = min(pieces, int(request.max_gpus / gpus + 1e-9))
        known = {name.upper(): name for kind in every for name in accelerators(kind.resources)}
        accelerator = known.get((request.accelerator or _PREFERRED).upper(), request.accelerator)
        bundle = {"GPU": gpus} | ({ACCELERATOR + accelerator: SHARE} if accelerator else {})
    elif nodes.autoscales:
        nodes = _without_rented_gpus(nodes)
        if _all_have(CPU_ONLY, [*nodes.alive, *nodes.addable]):
            bundle = {CPU_ONLY: SHARE}
    bundle["CPU"] = request.cpus or _spare_cores(nodes, bundle, pieces)

    present = sum(kind.room(bundle) for kind in nodes.alive)
    if nodes.hidden:
        # Without its mark, CPU work beyond the nodes that are up might be given GPU nodes.
        count = pieces if gpus or CPU_ONLY in bundle else min(pieces, max(1, present))
        return Slot(bundle, count, request, autoscales=True)
    rents = _rents(nodes, bundle, pieces - present, needed=not present)
    if rents and any(kind.room(bundle) > rents[0].room(bundle) for kind in nodes.addable) and _all_have(SMALL, rents):
        if _all_have(SMALL, [*rents, *(kind for kind in nodes.alive if kind.room(bundle))]):
            bundle[SMALL] = SHARE
        else:
            rents = []
    count = min(pieces, present + sum(kind.count * kind.room(bundle) for kind in rents))
    if not count:
        offered = "; ".join(sorted({describe(kind.resources) for kind in every}))
        rule = ", and GPU nodes are never rented for work on CPUs" if nodes.autoscales and not gpus else ""
        raise VisinferError(f"no node can give a trial {describe(bundle)}{rule}. The cluster's nodes have: {offered}")
    return Slot(bundle, count, request, rents, nodes.autoscales)


def _all_have(resource: str, kinds: list[Kind]) -> bool:
    return bool(kinds) and all(resource in kind.resources for kind in kinds)


def _without_rented_gpus(nodes: Nodes) -> Nodes:
    """A GPU node that is up already serves only if no other has CPUs, since work on it keeps it from being released."""
    alive, addable = ([kind for kind in kinds if not kind.gpus] for kinds in (nodes.alive, nodes.addable))
    has_cpus = any(kind.resources.get("CPU") for kind in [*alive, *addable])
    return replace(nodes, alive=alive if has_cpus or nodes.hidden else nodes.alive, addable=addable)


def _spare_cores(nodes: Nodes, bundle: Resources, pieces: int) -> int:
    """Cores that no other training could use go to this one. Beside a GPU, one is left for the node's other work."""
    rooms = [(kind, kind.room(bundle | {"CPU": 1})) for kind in [*nodes.alive, *nodes.addable]]
    if "GPU" in bundle:
        return max(1, min((int(kind.resources["CPU"]) // room for kind, room in rooms if room), default=1) - 1)
    return min((int(kind.resources["CPU"]) // min(room, pieces) for kind, room in rooms if room), default=1)


def _rents(nodes: Nodes, bundle: Resources, missing: int, *, needed: bool) -> list[Kind]:
    """Only nodes that the work fills, largest first. If it fills none and one is `needed`, the smallest."""
    kinds = sorted((kind for kind in nodes.addable if kind.room(bundle)), key=lambda kind: -kind.room(bundle))
    rents, headroom = [], nodes.headroom
    for kind in kinds:
        if (count := min(missing // kind.room(bundle), kind.count, headroom)) > 0:
            rents.append(replace(kind, count=count))
            missing, headroom = missing - count * kind.room(bundle), headroom - count
            if count < kind.count:
                break  # for a remainder, the autoscaler could start another of these
    return rents or [replace(kind, count=1) for kind in kinds[-1:] if needed]
