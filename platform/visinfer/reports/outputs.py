"""Where a stage's results go, and its result as JSON. Only a file that visinfer can prove it wrote is replaced."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from pyarrow import fs

from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.io.storage import lasting, storage

# Holds the hashes of the files that were written beside it.
_RECORD, _PAGE = ".visinfer.json", "report.html"
_NAMES = {
    "infer": r"report\.html|result\.json|(posteriors|agreement|nearest|stations|calibration)\.pdf",
    "evaluate": r"report\.html|result\.json|(estimates|calibration)\.pdf",
    "attribute": r"report\.html|result\.json|(bars|map)\.pdf",
    "reproduce": r"report\.html|table[345]\.csv|figure(2|6|8|9|10|11)(-\d+)?\.pdf",
    "inspect": r"gallery-\d+\.png",
}
# Version 0.1.0 kept no record, and wrote a report's files within this time of its page.
_TOGETHER_S = 2


def result_folder(out: Pathlike | None, stage: str) -> Location:
    """Refuses now, and not after the work, a folder that the stage could not write to."""
    name = f"{stage}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    folder = storage() / "reports" / name if out is None else lasting(out)
    if folder.exists() and not folder.is_folder():
        raise VisinferError(f"{folder}: is a file; --out takes a folder")
    if not folder.is_writable():
        raise VisinferError(f"{folder}: cannot be written to; give another folder with --out")
    present = folder.listing()
    _require_ours(folder, [name for name in present if re.fullmatch(_NAMES[stage], name)], _ours(folder, present))
    return folder


def write_files(folder: Location, files: Mapping[str, bytes]) -> None:
    """A page replaces an earlier report, whose other files must not stay beside it."""
    present = folder.listing()
    ours = _ours(folder, present)
    _require_ours(folder, set(files) & set(present), ours)
    # Recorded first, with both hashes, so that a run which is cut short leaves no file unclaimed.
    record = {name: [digest] for name, digest in ours.items()}
    record |= {name: [*record.get(name, ()), _hash(content)] for name, content in files.items()}
    (folder / _RECORD).write(json.dumps(record).encode())
    for name in set(ours) - set(files) if _PAGE in files else ():
        if not re.fullmatch(_NAMES["inspect"], name):
            (folder / name).delete()
    for name, content in files.items():
        (folder / name).write(content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _ours(folder: Location, present: Mapping[str, fs.FileInfo]) -> dict[str, str]:
    """The hash of each file that is still as visinfer wrote it."""
    files = {name: info for name, info in present.items() if info.is_file and info.size}
    if _RECORD in files:
        record = json.loads((folder / _RECORD).read())
        found = {name: _hash((folder / name).read()) for name in files if name in record}
        return {name: digest for name, digest in found.items() if digest in record[name]}
    if not (
        listed := _PAGE in files and re.search(rb'"visinfer-figures" content="([\w -]*)"', (folder / _PAGE).read())
    ):
        return {}
    names = [
        _PAGE,
        "result.json",
        *(f"table{n}.csv" for n in (3, 4, 5)),
        *(f"{each}.pdf" for each in listed[1].decode().split()),
    ]
    start = files[_PAGE].mtime_ns
    together = [name for name in names if name in files and abs(files[name].mtime_ns - start) < _TOGETHER_S * 1e9]
    return {name: _hash((folder / name).read()) for name in together}


def _require_ours(folder: Location, names: Iterable[str], ours: Mapping[str, str]) -> None:
    if foreign := sorted(set(names) - set(ours)):
        raise VisinferError(
            f"{folder}: holds {', '.join(foreign)}, which visinfer did not write or which has been changed since; "
            "move it away, or choose another --out"
        )


def to_json(result: object) -> str:
    """A stage's result, as `--json` prints it."""
    return json.dumps(result, default=_plain, indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        names = [field.name for field in fields(value) if field.metadata.get("json", True)]
        names += [name for name, each in vars(type(value)).items() if isinstance(each, cached_property)]
        return {name: getattr(value, name) for name in names}
    return value.tolist()
