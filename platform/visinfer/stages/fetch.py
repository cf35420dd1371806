"""`fetch`: download a public EHT release."""

import logging
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pooch

from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.settings import unknown
from visinfer.runtime.environment import home
from visinfer.runtime.progress import progress

RELEASES = {
    "m87-2017": (
        "https://raw.githubusercontent.com/eventhorizontelescope/2019-D01-01/"
        "27ae76aacb9067a83388395c3826012b97aac371/uvfits/",
        "EHT Collaboration, data product 2019-D01-01, under the ODC-PDDL licence",
    ),
}


@dataclass(frozen=True)
class Fetched:
    files: list[str]
    credit: str


def fetch(release: str, *, out: Pathlike | None = None, mirror: str | None = None) -> Fetched:
    """Download a public release. Each file must have its checksum.

    Args:
        release: "m87-2017".
        out: By default VISINFER_HOME/data/RELEASE.
        mirror: Another address that serves the same files.

    Returns:
        The files, and whom to credit.

    Example:
        >>> visinfer.fetch("m87-2017").files
    """
    if release not in RELEASES:
        raise VisinferError(unknown("release", release, RELEASES))
    url, credit = RELEASES[release]
    url, folder = (mirror or url).rstrip("/") + "/", Path(out or home() / "data" / release).expanduser()
    pooch.get_logger().setLevel(logging.ERROR)
    store = pooch.create(folder, url, retry_if_failed=1)
    store.load_registry(str(files("visinfer.vlbi") / "data" / f"{release}.sha256"))
    paths = []
    with progress("Downloading", len(store.registry)) as advance:
        for name, checksum in store.registry.items():
            if (folder / name).exists() and pooch.file_hash(str(folder / name)) != checksum:
                raise VisinferError(f"{folder / name}: differs from the release; move it away to download it again")
            try:
                paths.append(store.fetch(name))
            except ValueError as error:
                raise VisinferError(f"{url}{name}: does not have the release's checksum") from error
            except OSError as error:
                raise VisinferError(f"{url}{name}: cannot be downloaded ({type(error).__name__})") from error
            advance(1)
    return Fetched(paths, credit)
