"""A file's labels, and the simulation and series that they place it in."""

import math

from visinfer.errors import VisinferError

Labels = dict[str, float | str]

# What a file's axes hold, where its format leaves that open.
LAYOUT = {"planes": ("frames", "stokes"), "east": ("left", "right")}
TEXT = ("simulation", "series", "state", *LAYOUT)
# Labels that say how a file is stored, or where it stands in time, and not what it shows.
_STORAGE = ("rotcam_deg", "jet_angle_deg", "pixel_uas", "fov_uas", "dump", "time_m", "time_h", "cadence_h")
BOOKKEEPING = (*_STORAGE, *LAYOUT)
_SERIES = ("r_high", "r_low", "inclination_deg", "theta_g_uas", "series")
NUMERIC = ("spin", *_SERIES[:-1], *_STORAGE)
_RANGES = {"spin": (-1, 1), "r_high": (1e-3, 1e6), "inclination_deg": (0, 180), "theta_g_uas": (1e-2, 1e3)}
_STATES = {"M": "MAD", "S": "SANE"}


def clean(name: str, value: float | str) -> float | str:
    if name in TEXT or (isinstance(value, str) and name not in NUMERIC):
        text = str(value).strip()
        if name in LAYOUT and (text := text.lower()) not in LAYOUT[name]:
            raise VisinferError(f"{name} must be {' or '.join(LAYOUT[name])}, got {value!r}")
        return _STATES.get(text.upper(), text.upper()) if name == "state" else text
    number = round(float(value), 9) + 0.0
    low, high = _RANGES.get(name, (-math.inf, math.inf))
    if not (math.isfinite(number) and low <= number <= high):
        raise VisinferError(f"{name} must be a finite number from {low:g} to {high:g}, got {number:g}")
    return number


def agree(first: float | str, second: float | str) -> bool:
    """Equal up to rounding: a name's 0.94 is a header's 0.9375."""
    if isinstance(first, str) or isinstance(second, str):
        return str(first).casefold() == str(second).casefold()
    return math.isclose(first, second, rel_tol=0.005, abs_tol=0.0051)


def merge(sources: dict[str, Labels]) -> Labels:
    """Later sources win where they agree up to rounding, so the most precise comes last."""
    merged: Labels = {}
    origin: dict[str, str] = {}
    for source, labels in sources.items():
        for name, written in labels.items():
            value = clean(name, written)
            if name in merged and not agree(merged[name], value):
                raise VisinferError(f"{name} is {merged[name]} in the {origin[name]}, but {value} in the {source}")
            merged[name], origin[name] = value, source
    return merged


def simulation_of(labels: Labels) -> str:
    """One fluid run serves every R_high and inclination, so by default state and spin name it."""
    if "simulation" in labels:
        return str(labels["simulation"])
    if "spin" not in labels:
        return ""
    spin = round(float(labels["spin"]), 2)
    return f"{str(labels.get('state', ''))[:1]}a{f'{spin:+g}' if spin else 0}"


def series_of(labels: Labels) -> str:
    """Frames of one series differ only in time."""
    values = [(name, labels[name]) for name in _SERIES if name in labels]
    parts = [f"{name}={value if isinstance(value, str) else format(value, '.4g')}" for name, value in values]
    return " ".join([simulation_of(labels), *parts])
