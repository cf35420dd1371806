"""`mock`: a simulated observation of a library frame, as UVFITS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import Noise, keys_of
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import lasting
from visinfer.library.discovery import Entry, LibraryLike, find_library
from visinfer.library.files import open_entry, read_record
from visinfer.library.frames import cadence_h, frame_table
from visinfer.library.labels import Labels, agree, clean, series_of, simulation_of
from visinfer.runtime.provenance import seed_of, stamp
from visinfer.simulation.effects.flagging import FlagRows
from visinfer.simulation.sampling import sample
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.source import load_source
from visinfer.tables.options import make_recipe
from visinfer.vlbi.ehtim_bridge import write_uvfits
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.reading import ObservationLike
from visinfer.vlbi.sky import SIDEREAL_DAY_H
from visinfer.vlbi.uvfits import mock_cards


@dataclass(frozen=True)
class Mock:
    files: list[str]
    truth: Labels
    frame: int
    noise: str
    position_angle_deg: float
    theta_g_uas: float
    limits: str


def mock(
    library: LibraryLike,
    coverage: ObservationLike,
    out: Pathlike,
    *,
    labels: Mapping[str, float | str] | None = None,
    frame: int | None = None,
    epochs: int = 1,
    noise: str = "realistic",
    stokes: str = "I",
    seed: int = 0,
    source: Pathlike | None = None,
    pattern: str | None = None,
    overwrite: bool = False,
) -> Mock:
    """Simulate an observation of a library frame, as UVFITS.

    Args:
        library: A folder, a manifest, an image file, "bundled", or pairs of an ehtim Image or Movie and its labels.
        coverage: An observation, a YAML schedule, or "eht-2017".
        out: The file to write.
        labels: Those that the frame's series must have.
        frame: Its number in that series.
        epochs: Consecutive frames go to numbered files, on the nights nearest to the library's cadence.
        noise: "realistic", "thermal" or "none".
        stokes: "I", "IQU" or "IQUV".
        seed: Picks what is left open, and the noise.
        source: A YAML file that changes M87*'s settings.
        pattern: Labels in paths, as in "a{spin}/Rh{r_high}/*.h5", or "m87-2020", "sgra" or "koral".
        overwrite: Replace existing files.

    Returns:
        The files, and the truth behind them.

    Example:
        >>> visinfer.mock("bundled", "eht-2017", "mock.uvfits", labels={"spin": 0.5}).truth
    """
    recipe, inputs = make_recipe([coverage], load_source(source), 1, stokes, noise, seed, None)
    found, location, rng = find_library(library, pattern), lasting(out), np.random.default_rng(seed_of(seed))
    if location.suffix in (".csv", ".tsv", ".txt", ".yaml", ".yml") or location.is_folder():
        raise VisinferError(f"{location}: --out must name a UVFITS file")
    files = (
        [location]
        if epochs == 1
        else [location.parent / f"{location.stem}-{n:03d}{location.suffix}" for n in range(epochs)]
    )
    if taken := [file for file in files if file.exists() and not overwrite]:
        raise VisinferError(f"{taken[0]}: exists already; pass --overwrite to replace it")

    entries = _series(found.entries, labels or {}, rng)
    frames = frame_table([read_record(entry) for entry in entries.values()])
    first = int(rng.integers(max(1, len(frames) - epochs + 1))) if frame is None else frame
    chosen = frames.iloc[first : first + epochs]
    if first < 0 or epochs < 1 or len(chosen) < epochs or chosen["run"].nunique() > 1:
        raise VisinferError(f"the series has {len(frames)} frames, and not {epochs} in a row from frame {first}")
    step_h = cadence_h(frames) if epochs > 1 else SIDEREAL_DAY_H
    if step_h is None or step_h < SIDEREAL_DAY_H:
        raise VisinferError("a series of epochs needs frames with times, at least a day apart")

    track, simulator = recipe.coverages[0], Simulator.of(recipe.source, recipe.noise, recipe.stokes).without(FlagRows)
    for epoch, (target, (_, row)) in enumerate(zip(files, chosen.iterrows(), strict=True)):
        with open_entry(entries[row["file"]], recipe.stokes) as file:
            geometry, transform = (
                recipe.sampling.geometries(file.labels)[simulator.varies_geometry],
                recipe.sampling.transform(file),
            )
            points, truth = transform.reduce(file.read(row["index"], row["index"] + 1)), file.labels
        (clean,) = sample(transform, points, geometry, [track])
        keys = keys_of(seed, row["frame"])
        shared = Noise(keys_of(seed, chosen["frame"].iloc[0], -1)) if epochs > 1 else None
        noisy = simulator.corrupt(Complex.of(clean), simulator.track(track), Noise(keys), shared).values[0]
        values = np.zeros((4, len(track)), complex)
        values[: len(recipe.stokes)] = noisy.real + 1j * noisy.imag
        values[1:] *= track.polarised
        times_h = track.scan_times_h + round(epoch * step_h / SIDEREAL_DAY_H) * SIDEREAL_DAY_H
        days = math.floor(times_h[0] / 24)
        night = replace(track, mjd=track.mjd + days, scan_times_h=times_h - 24 * days)
        origin = {
            "library": found.name,
            "file": row["file"],
            "index": row["index"],
            "labels": truth,
            "seed": seed,
            "coverage": inputs,
        }
        write_uvfits(Observation(night, values), target, mock_cards(recipe.noise, origin | stamp()))
    return Mock(
        [str(file) for file in files],
        truth,
        first,
        recipe.noise,
        *geometry[:2],
        found.limits_of(frames["pixels_sha256"]),
    )


def _series(entries: list[Entry], wanted: Mapping[str, float | str], rng: np.random.Generator) -> dict[str, Entry]:
    """The files of one series that has the wanted labels. Files are opened only if their paths allow them."""

    def fits(labels: Labels, *, complete: bool) -> bool:
        return all(
            agree(labels[name], clean(name, value)) if name in labels else not complete
            for name, value in wanted.items()
        )

    series: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        if fits(entry.path_labels() | entry.labels, complete=False):
            with open_entry(entry) as file:
                if fits(file.labels | {"simulation": simulation_of(file.labels)}, complete=True):
                    series.setdefault(series_of(file.labels), {})[entry.name] = entry
    if not series:
        raise VisinferError(f"no frame has the labels {dict(wanted)}; `visinfer inspect` lists the library's")
    return series[sorted(series)[rng.integers(len(series))]]
