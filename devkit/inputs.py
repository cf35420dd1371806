"""Made-up inputs for the tests and the benchmarks."""

import sys
from pathlib import Path

import h5py
import numpy as np
import yaml

from visinfer.io.location import Location
from visinfer.library.discovery import BUNDLED, find_library
from visinfer.tables.building import Builder
from visinfer.vlbi.sky import RAD_PER_UAS

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
APRIL_6 = SHARED / "m87-2017" / "SR1_M87_2017_096_lo_hops_netcal_StokesI.uvfits"
SPINS = {"Sa-0.94": -0.94, "Sa-0.5": -0.5, "Sa0": 0, "Sa+0.5": 0.5, "Sa+0.94": 0.94}


def write_movie(path, frames, *, pixel_uas=2.0, times_h=None, **planes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("header", (0,), "S10").attrs.update(
            {"psize": np.bytes_(str(pixel_uas * RAD_PER_UAS)), "rf": np.bytes_("230e9")}
        )
        file["times"] = 84.85 * np.arange(len(frames)) if times_h is None else times_h
        for name, plane in ({"I": frames} | planes).items():
            file[name] = plane
    return path


def write_ipole(path, planes, *, fov_uas=(80, 80), spin=0.9375, r_high=10, time_m=0.0, changes=None):
    """`planes` is (Stokes, rows, columns) in Jy, with north up. A change of None leaves that item out."""
    length_cm, distance_cm, scale = 9.158e14, 5.215e25, 2.0
    theta_g_uas = length_cm / distance_cm / RAD_PER_UAS
    stored = np.zeros((planes.shape[2], planes.shape[1], 5))
    stored[..., : len(planes)] = planes[:, ::-1].T / scale
    items = {
        "pol": stored,
        "unpol": 1.05 * stored[..., 0],
        "header/scale": scale,
        "header/units/L_unit": length_cm,
        "header/dsource": distance_cm,
        "header/freqcgs": 230e9,
        "header/t": time_m,
        "header/evpa_0": np.bytes_("N"),
        "header/camera/dx": fov_uas[0] / theta_g_uas,
        "header/camera/dy": fov_uas[1] / theta_g_uas,
        "header/camera/thetacam": 163.0,
        "header/camera/rotcam": 0.0,
        "header/electrons/type": 2,
        "header/electrons/rhigh": r_high,
        "fluid_header/geom/mmks/a": spin,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, value in (items | (changes or {})).items():
            if value is not None:
                file[name] = value
    return path


def write_manifest(folder, rows):
    rows = [{"inclination_deg": 163, "theta_g_uas": 3.622} | row for row in rows]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    (folder / "manifest.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def small_library(folder, spins=SPINS, frames=30, hint=0):
    """Part of the bundled library, with a made-up polarisation whose angle follows the spin.

    With a `hint`, so does the flux.
    """
    rows = []
    for name, spin in spins.items():
        for r_high in (1, 20, 160):
            with h5py.File(BUNDLED / f"{name}_Rh{r_high}.hdf5") as file:
                i = file["I"][:frames] * np.float32(np.exp(hint * spin))
            write_movie(folder / f"{name}_{r_high}.hdf5", i, Q=0.4 * spin * i, U=0.1 * i)
            labels = {"simulation": name, "spin": spin, "r_high": r_high, "inclination_deg": 17 if spin < 0 else 163}
            rows.append({"path": f"{name}_{r_high}.hdf5"} | labels)
    return write_manifest(folder, rows)


def blobs(seed, shape=(1, 20, 24)):
    frames = np.random.default_rng(seed).random(shape) ** 4
    return (0.5 * frames / frames.sum(axis=(-1, -2), keepdims=True)).astype(np.float32)


def write_yaml(path, **document):
    path.write_text(yaml.safe_dump(document, sort_keys=False))
    return path


def build(library, recipe, out, *, skip_bad=False, update=False, overwrite=False):
    """What `observe` does, without Ray."""
    builder = Builder(find_library(library), recipe, Location.of(out), overwrite=overwrite, update=update)
    builder.observe(lambda blocks: [block.observe(recipe, Location.of(out)) for block in blocks])
    return builder.finish({}, skip_bad=skip_bad)


def command(*arguments):
    return [str(Path(sys.executable).with_name("visinfer")), *map(str, arguments)]
