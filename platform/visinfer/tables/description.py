"""`_dataset.json`, less its recipe."""

from dataclasses import dataclass
from typing import Any, Self

from visinfer.runtime.provenance import fingerprint


@dataclass(frozen=True)
class Description:
    """`blocks` names each library file's block, and `sizes` each Parquet file's bytes. `content` is a hash of the
    pixels, `field` says what they were cut to, and `merged` maps a simulation's name to the one that it counts as."""

    format_version: int
    library: str
    limits: str
    skipped: list[str]
    provenance: dict[str, Any]
    blocks: dict[str, str]
    sizes: dict[str, int]
    content: str
    field: str | None
    merged: dict[str, str]

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        if values["format_version"] == 1:
            # It has no hash of its content, but its blocks are named for their files' labels, sizes and times.
            values = values | {"content": fingerprint(sorted(values["blocks"].items())), "field": None, "merged": {}}
        return cls(**{name: values[name] for name in cls.__dataclass_fields__})
