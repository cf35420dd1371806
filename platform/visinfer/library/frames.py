"""The table of a library's frames, in order of series and time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from visinfer.errors import VisinferError
from visinfer.library.labels import BOOKKEEPING, simulation_of
from visinfer.runtime.provenance import seed_of

OWN_COLUMNS = (
    "frame",
    "file",
    "index",
    "series",
    "time_h",
    "run",
    "flux_jy",
    "pixels_sha256",
    "fov_x_uas",
    "fov_y_uas",
)
_GAP = 1.5


def frame_ids(file: str, indices: np.ndarray) -> np.ndarray:
    """Identifiers that stay the same when files are added to the library."""
    return (seed_of(file) >> 21 << 20) + indices.astype(np.int64)


def frame_table(records: list[dict[str, Any]]) -> pd.DataFrame:
    """One row for each frame, with its labels. `run` numbers the stretches of a series that have no gap in time."""
    if len({record["solution"] for record in records} - {None}) > 1:
        example = next(record["file"] for record in records if record["solution"] == "unpol")
        raise VisinferError(
            f"the library mixes polarised ipole images with unpolarised ones, such as {example}, whose fluxes differ; "
            "pass --solution unpol to use that solution throughout"
        )
    records = sorted(records, key=lambda record: _natural(record["file"]))
    counts = np.array([len(record["hashes"]) for record in records])
    files = pd.DataFrame(
        {name: value for name, value in record["labels"].items() if name not in OWN_COLUMNS}
        | {name: record[name] for name in ("file", "simulation", "series")}
        | {"fov_x_uas": record["fov_uas"][0], "fov_y_uas": record["fov_uas"][1]}
        for record in records
    )
    files["simulation"] = _fluid_runs(files)
    table = files.loc[files.index.repeat(counts)].reset_index(drop=True)
    table["index"] = np.concatenate([np.arange(count) for count in counts])
    table["frame"] = np.concatenate([frame_ids(r["file"], np.arange(len(r["hashes"]))) for r in records])
    table["time_h"] = np.concatenate([r["times_h"] or [np.nan] * len(r["hashes"]) for r in records])
    table["flux_jy"] = np.concatenate([record["flux_jy"] for record in records])
    table["pixels_sha256"] = [digest for record in records for digest in record["hashes"]]

    table["outline"] = [digest for record in records for digest in record["outlines"]]

    table["clock"] = np.nan
    for _, series in table.groupby("series"):
        clocks = [series[name] for name in ("time_h", "time_m", "dump") if name in series]
        usable = [clock for clock in clocks if clock.notna().all() and clock.nunique() > 1]
        table.loc[series.index, "clock"] = usable[0] if usable else np.arange(len(series))
    table = table.sort_values(["series", "clock"], kind="stable", ignore_index=True)
    step = table.groupby("series")["clock"].diff()
    usual = step.where(step > 0).groupby(table["series"]).transform(lambda steps: steps.quantile(0.5, "lower"))
    table["run"] = (~step.between(usual / _GAP, usual * _GAP)).cumsum() - 1
    labels = sorted(set(table) - {"clock", "outline", *OWN_COLUMNS, *BOOKKEEPING})
    return with_copies_merged(table[[*OWN_COLUMNS, *labels]], table["outline"])


def with_copies_merged(table: pd.DataFrame, hashes: pd.Series) -> pd.DataFrame:
    """Simulations of one spin that share a frame, by its hash, are one, under the first of their names."""
    shared = table.assign(hash=hashes)[hashes.duplicated(keep=False)]
    if shared.empty:
        return table
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    number, names = pd.factorize(table["simulation"], sort=True)
    keys = shared.filter(["hash", "spin"]).round(2)
    frame = len(names) + keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    links = coo_array((np.ones(len(frame)), (number[shared.index], frame)), shape=(frame.max() + 1,) * 2)
    group = connected_components(links, directed=False)[1][: len(names)]
    return table.assign(simulation=pd.Series(names).groupby(group).transform("first").to_numpy()[number])


def contradictions(table: pd.DataFrame) -> list[str]:
    """The simulations that share a frame, and yet are not one because their spins differ."""
    pairs = table.drop_duplicates(["pixels_sha256", "simulation"])
    return sorted(set(pairs["simulation"][pairs.duplicated("pixels_sha256", keep=False)]))


def _fluid_runs(files: pd.DataFrame) -> pd.Series:
    """Simulations of one state and spin that share no R_high and inclination are views of one fluid run.

    Kept apart, its snapshots would stand on both sides of every split.
    """
    names, views = (
        files["simulation"].copy(),
        [name for name in ("r_high", "r_low", "inclination_deg") if name in files],
    )
    if not views or "spin" not in files:
        return names
    known = files.filter(["state", "spin"]).to_dict("records")
    default = pd.Series([simulation_of({k: v for k, v in each.items() if pd.notna(v)}) for each in known])
    for name, group in files[default != ""].groupby(default):
        if (
            group["simulation"].nunique() > 1
            and not group.drop_duplicates(["simulation", *views]).duplicated(views).any()
        ):
            names[group.index] = name
    return names


def label_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in OWN_COLUMNS and table[name].ne("").any()]


def cadence_h(table: pd.DataFrame) -> float | None:
    """The time between neighbouring frames, if they have times and all series share it."""
    steps = table.groupby("run")["time_h"].diff().dropna()
    if steps.empty or steps.median() <= 0 or not steps.between(steps.median() / _GAP, steps.median() * _GAP).all():
        return None
    return float(steps.median())


def _natural(name: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
