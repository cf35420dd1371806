"""Finding a library's files, without opening them."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location, Pathlike
from visinfer.library.labels import Labels
from visinfer.library.manifest import read_manifest
from visinfer.library.patterns import labels_in, patterns_for
from visinfer.library.readers import READERS, image_suffix
from visinfer.library.readers.blacklight import is_blacklight
from visinfer.library.readers.objects import InMemory
from visinfer.library.readers.text import is_text_image
from visinfer.runtime.provenance import fingerprint

# A folder, manifest or image file, the word "bundled", or pairs of an ehtim Image or Movie and its labels.
LibraryLike = Pathlike | Iterable[tuple[Any, Mapping[str, float | str]]]
BUNDLED = Path(__file__).parent / "bundled"
_LIMITS_FILE = "LIMITS.txt"


@dataclass(frozen=True)
class Entry:
    """One file. `stamp` changes when the file or its labels do."""

    name: str
    content: Location | InMemory
    stamp: str
    labels: Labels = field(default_factory=dict)
    pattern: str | None = None

    def path_labels(self) -> Labels:
        return labels_in(self.content.path, patterns_for(self.pattern)) if isinstance(self.content, Location) else {}


@dataclass(frozen=True)
class Library:
    """`limits` is the library's own statement of what it is not good for, which reports repeat."""

    name: str
    entries: list[Entry]
    limits: str = ""

    def limits_of(self, hashes: Iterable[str]) -> str:
        """The bundled library's limits also hold for any copy of its frames."""
        if self.limits or set((BUNDLED / "frames.sha256").read_text().split()).isdisjoint(hashes):
            return self.limits
        return (BUNDLED / _LIMITS_FILE).read_text().strip()


def find_library(given: LibraryLike, pattern: str | None = None) -> Library:
    if not isinstance(given, str | os.PathLike):
        return Library("objects in memory", _from_objects(given))
    location = Location.of(BUNDLED if given == "bundled" else given)
    labels_in("", patterns_for(pattern))
    if location.is_folder():
        root, files = location, location.files()
        manifest = next((root / name for name in sorted(files) if name.lower() == "manifest.csv"), None)
    else:
        with reading(os.fspath(given), "a library"):
            location.size()
            if not image_suffix(location) and location.suffix not in (".csv", ".tsv"):
                raise VisinferError(f"is not a folder, a manifest or an image file ({', '.join(READERS)})")
        if image_suffix(location):
            stamp = _stamp(location, location.filesystem.get_file_info(location.path), {}, pattern)
            return Library(str(location), [Entry(location.name, location, stamp, {}, pattern)])
        root, files, manifest = location.parent, location.parent.files(), location

    if manifest:
        with reading(manifest, "a manifest"):
            listed = read_manifest(manifest)
        folded = {_fold(name): name for name in files}
        labelled = {name if name in files else folded.get(_fold(name), name): listed[name] for name in listed}
        if len(labelled) < len(listed):
            raise VisinferError(f"{manifest}: lists a file twice, in different letter case")
    else:
        labelled = {name: {} for name in files if _is_image(root, name)}
        if pattern:
            labelled = {name: {} for name in labelled if labels_in((root / name).path, patterns_for(pattern))}
        if not labelled:
            matching = f" that match {pattern!r}" if pattern else "; for observations, name the files themselves"
            raise VisinferError(f"{os.fspath(given)}: has no manifest.csv and no image files{matching}")

    def entry(name: str, labels: Labels) -> Entry:
        file = Location.of(name) if "://" in name or name.startswith("~/") else root / name
        info = files.get(name) or file.filesystem.get_file_info(file.path)
        return Entry(name, file, _stamp(file, info, labels, pattern), labels, pattern)

    limits = (root / _LIMITS_FILE).read(10_000).decode("utf-8-sig", "replace").strip() if _LIMITS_FILE in files else ""
    name = "bundled" if given == "bundled" else str(location)
    return Library(name, [entry(*item) for item in sorted(labelled.items())], limits)


def _stamp(file: Location, info: Any, labels: Labels, pattern: str | None) -> str:
    """An archive or `cp -p` can give new content an old modification time, but never an old change time."""
    changed_ns = Path(file.path).stat().st_ctime_ns if file.is_local and info.is_file else None
    return fingerprint(info.size, info.mtime_ns, changed_ns, labels, pattern)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _is_image(root: Location, name: str) -> bool:
    file = root / name
    hidden = any(part.startswith(".") for part in name.split("/"))
    # Users keep other things in these two formats.
    is_ours = {".txt": is_text_image, ".npz": is_blacklight}.get(file.suffix, lambda _: True)
    return not hidden and bool(image_suffix(file)) and is_ours(file)


def _from_objects(pairs: Iterable[tuple[Any, Mapping[str, float | str]]]) -> list[Entry]:
    entries = []
    with reading("the library", "pairs of an ehtim Image or Movie and its labels"):
        for index, (item, labels) in enumerate(pairs):
            content = InMemory.of(item)
            stamp = fingerprint(hashlib.sha256(content.pixels.data).hexdigest(), content.pixel_rad, repr(labels))
            entries.append(Entry(f"object-{index:07d}", content, stamp, dict(labels)))
        if not entries:
            raise VisinferError("is empty")
    return entries
