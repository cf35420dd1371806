"""FITS images and cubes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.readers.images import Images, Request
from visinfer.vlbi.sky import LIGHT_M_PER_S
from visinfer.vlbi.transform import Grid

_BOLTZMANN_JY_M2_PER_K = 1380.649
_ANGLES_DEG = {"deg": 1, "degree": 1, "degrees": 1, "rad": 180 / np.pi, "arcmin": 1 / 60, "arcsec": 1 / 3600}
_ANGLES_DEG |= {"as": 1 / 3600, "mas": 1 / 3600e3, "uas": 1 / 3600e6, "muas": 1 / 3600e6}
_ROUNDING = 1e-6
_TIMES_H = {"s": 1 / 3600, "min": 1 / 60, "h": 1, "d": 24}


@contextmanager
def open_fits_images(location: Location, request: Request) -> Iterator[Images]:
    from visinfer.io.fits import open_fits  # astropy is slow to import, and most libraries are HDF5

    with open_fits(location) as hdus:
        if hdus[0].header.get("GROUPS"):
            raise VisinferError("holds visibilities, not an image")
        images = [hdu for hdu in hdus if hdu.is_image and hdu.header.get("NAXIS", 0) >= 2]
        if not images:
            raise VisinferError("has no image")
        _require_one_image(images)
        header = images[0].header
        frame_axis, stokes_axis = _extra_axes(header, request)
        planes = _stokes_planes(images, stokes_axis)
        step_x, step_y = _steps_rad(header)
        east, turns = _east(header, step_x, request), _turns_back(header, request)
        factor = _jy_per_pixel(header, abs(step_x * step_y))

        def read(frames: slice) -> np.ndarray:
            stack = []
            for hdu, plane in (planes[name] for name in request.stokes):
                index = {frame_axis: frames, stokes_axis: plane}
                part = hdu.section[(*(index.get(axis, 0) for axis in range(header["NAXIS"], 2, -1)), ...)]
                stack.append(part if frame_axis else part[None])
            upright = np.stack(stack, axis=1)[..., :: -int(np.sign(step_y)), :: 1 if east == "left" else -1]
            return np.rot90(upright, turns, axes=(2, 3)) * factor

        # The converter turns the pixels, and not the sizes in the header.
        rows, columns = (header["NAXIS1"], header["NAXIS2"]) if turns else (header["NAXIS2"], header["NAXIS1"])
        count = header[f"NAXIS{frame_axis}"] if frame_axis else 1
        yield Images(
            grid=Grid(rows, columns, abs(step_y), abs(step_x)),
            count=count,
            stokes="".join(name for name in ("I" if turns else "IQUV") if name in planes),
            read=read,
            times_h=_times_h(header, frame_axis),
            frequency_hz=_frequency_hz(header),
        )


def _require_one_image(images: list[Any]) -> None:
    """Further HDUs may hold other quantities, such as Stokes Q or an optical depth, but not further frames."""
    alike = [hdu for hdu in images if hdu.shape == images[0].shape]
    kinds = [str(hdu.header.get("STOKES", hdu.name)).upper().rstrip("0123456789 _-") for hdu in alike]
    kinds = ["I" if kind in ("", "PRIMARY") else kind for kind in kinds]
    if len(set(kinds)) < len(kinds):
        raise VisinferError(
            f"holds {len(kinds)} images in HDUs that no STOKES card tells apart; stack frames on a TIME axis, or save "
            "each to a file of its own"
        )


def _kind(header: Any, axis: int) -> str:
    return str(header.get(f"CTYPE{axis}", "")).strip().upper()


def _values(header: Any, axis: int) -> np.ndarray:
    offsets = np.arange(1, header[f"NAXIS{axis}"] + 1) - header.get(f"CRPIX{axis}", 1)
    return header.get(f"CRVAL{axis}", 1) + offsets * header.get(f"CDELT{axis}", 1)


def _extra_axes(header: Any, request: Request) -> tuple[int | None, int | None]:
    """The numbers of the axes of frames and of Stokes parameters."""
    axes = range(3, header["NAXIS"] + 1)
    stokes = next((axis for axis in axes if _kind(header, axis) == "STOKES"), None)
    long = [axis for axis in axes if axis != stokes and header[f"NAXIS{axis}"] > 1]
    if len(long) > 1 or any(_kind(header, axis).startswith(("FREQ", "VEL", "VRAD", "WAVE")) for axis in long):
        raise VisinferError("a cube may have one axis of frames and one of Stokes parameters, at a single frequency")
    if long and not stokes and not _kind(header, long[0]):
        # RAPTOR's converter lists its planes in this card: IQUVtautauf.
        is_listed = str(header.get("STOKES")).upper().startswith("IQU")
        if is_listed or request.are_stokes(header[f"NAXIS{long[0]}"], f"set CTYPE{long[0]} to TIME or STOKES, or "):
            return None, long[0]
    return (long[0] if long else None), stokes


def _stokes_planes(images: list[Any], axis: int | None) -> dict[str, tuple[Any, int]]:
    if axis:
        header = images[0].header
        codes = _values(header, axis) if _kind(header, axis) else np.arange(header[f"NAXIS{axis}"]) + 1
        return {"IQUV"[int(code) - 1]: (images[0], index) for index, code in enumerate(codes) if code in (1, 2, 3, 4)}
    planes: dict[str, tuple[Any, int]] = {}
    for hdu in (each for each in images if each.shape == images[0].shape):
        # VIDA writes STOKES = 'STOKES' for Stokes I.
        name = str(hdu.header.get("STOKES", hdu.name if planes else "")).upper().removeprefix("STOKES").strip(" _-")
        planes.setdefault(name or "I", (hdu, 0))
    return planes


def _east(header: Any, step_x: float, request: Request) -> str:
    """The side of the stored image. Until 2025 Comrade had east on the left, and the opposite sign in its header."""
    if "east" in request.labels:
        return str(request.labels["east"])
    if step_x > 0 and _kind(header, 2) == "DEC---SIN":
        if header.get("TELESCOP") != "VLBI":
            raise VisinferError(
                "its CDELT1 puts east on the right, but its CTYPE2 is that of Comrade, which wrote that sign wrongly; "
                "give the manifest an `east` column that says left or right"
            )
        return "left"
    return "left" if step_x < 0 else "right"


def _turns_back(header: Any, request: Request) -> int:
    """Quarter turns, anticlockwise, to the camera's frame. ipole's converter turns by the sign of the spin."""
    history = "".join(map(str, header.get("HISTORY", ()))).replace(" ", "")
    if "GRRT:ipole" not in history or "jet_angle_deg" in request.labels:
        return 0
    written = re.search(r"Kerr,a=(-?)", history)
    if not written and "spin" not in request.labels:
        raise VisinferError(
            "ipole's converter has turned it by 90°, one way or the other; give it a spin label, or a jet_angle_deg "
            "label with the jet's position angle in this file"
        )
    is_retrograde = bool(written[1]) if written else float(request.labels["spin"]) < 0
    return 1 if is_retrograde else -1


def _steps_rad(header: Any) -> tuple[float, float]:
    """The pixel's signed size towards the east along a row, and towards the north along a column."""
    # Older files spell PC1_2 as PC01_02 or PC001002.
    found = {key: re.fullmatch(r"(CD|PC)0*([12])(?:_0*|00)([12])", key) for key in header}
    cards = {"{}{}_{}".format(*parts.groups()): header[key] for key, parts in found.items() if parts}

    def element(i: int, j: int) -> float:
        return float(cards.get(f"CD{i}_{j}", header.get(f"CDELT{i}", 0) * cards.get(f"PC{i}_{j}", i == j)))

    is_skew = any(abs(element(i, j)) > _ROUNDING * abs(element(i, i)) for i, j in ((1, 2), (2, 1)))
    if is_skew or abs(header.get("CROTA2", 0)) > _ROUNDING or _kind(header, 1).startswith("DEC"):
        raise VisinferError("its axes are rotated or swapped; regrid it so that they run along RA and declination")
    steps = []
    for axis in (1, 2):
        step = element(axis, axis)
        unit = str(header.get(f"CUNIT{axis}") or "deg").strip().lower()
        if unit not in _ANGLES_DEG:
            raise VisinferError(f"CUNIT{axis} must be one of {', '.join(_ANGLES_DEG)}, got {unit!r}")
        if not step:
            raise VisinferError(f"has no pixel size: CDELT{axis} is missing or zero")
        steps.append(float(np.radians(step * _ANGLES_DEG[unit])))
    return steps[0], steps[1]


def _frequency_hz(header: Any) -> float | None:
    axes = [f"CRVAL{axis}" for axis in range(3, header["NAXIS"] + 1) if _kind(header, axis) == "FREQ"]
    return next((float(header[key]) for key in (*axes, "FREQ", "RESTFRQ") if header.get(key)), None)


def _times_h(header: Any, axis: int | None) -> np.ndarray | None:
    if axis is None:
        return np.array([24.0 * header["MJD"]]) if "MJD" in header else None
    unit = str(header.get(f"CUNIT{axis}", "")).strip().lower()
    return _values(header, axis) * float(_TIMES_H[unit]) if unit in _TIMES_H else None


def _jy_per_pixel(header: Any, pixel_sr: float) -> float:
    written = str(header.get("BUNIT") or "Jy/pixel").strip()
    if written.lower() in ("k", "kelvin"):
        if not (frequency_hz := _frequency_hz(header)):
            raise VisinferError("is in kelvin, but gives no frequency")
        return 2 * _BOLTZMANN_JY_M2_PER_K * (frequency_hz / LIGHT_M_PER_S) ** 2 * pixel_sr
    # The FITS standard's `Jy arcsec-2` and `Jy.pix-1` are `Jy/arcsec2` and `Jy/pix`.
    plain = re.sub(r"[ .*]+(\w+)-(?:1|(2))$", r"/\1\2", re.sub(r"\^|\*\*|[(){}]", "", written).replace(" per ", "/"))
    flux, _, area = (part.strip() for part in plain.partition("/"))
    fluxes = {"mJy": 1e-3, "MJy": 1e6, "uJy": 1e-6} | dict.fromkeys(("Jy", "JY", "jy", "Jansky", "JANSKY"), 1.0)
    areas = dict.fromkeys(("", "pixel", "pix", "px"), pixel_sr) | {"sr": 1.0}
    areas |= {f"{name}2": np.radians(size) ** 2 for name, size in _ANGLES_DEG.items()}
    if header.get("BMAJ") and header.get("BMIN"):
        areas["beam"] = np.pi / (4 * np.log(2)) * np.radians(header["BMAJ"]) * np.radians(header["BMIN"])
    area = area.lower()
    if flux not in fluxes or area not in areas:
        raise VisinferError(f"BUNIT must be K, or Jy per pixel, solid angle or beam (with BMAJ, BMIN), got {written!r}")
    return float(fluxes[flux] * pixel_sr / areas[area])
