"""The Fourier transform per frame, on one core, against ehtim's `fast`."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.inputs import bundled_movies, enlarged
from benchmarks.timing import ratio, seconds
from visinfer.simulation.source import load_source
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.reading import read_coverage
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid, Transform

ROWS, FOV_UAS = 274, 160


def compare(pixels: int, u: np.ndarray, v: np.ndarray) -> None:
    frames, pixel_rad = enlarged(next(bundled_movies())[1], pixels), FOV_UAS / pixels * RAD_PER_UAS
    transform = Transform(Grid(pixels, pixels, pixel_rad, pixel_rad), np.hypot(u, v).max())
    ours_s = seconds(lambda: transform.sample(transform.reduce(frames), u, v), 21) / len(frames)
    with quiet_ehtim() as ehtim:
        image = ehtim.image.Image(frames[0].astype(float), pixel_rad, 12.5, 12.4)
        ehtim_s = seconds(lambda: image.sample_uv(np.column_stack([u, v]), ttype="fast"), 11)
    ratio(f"Transform of a {pixels}² frame to {ROWS} visibilities", ehtim_s, ours_s, 200)


def run() -> None:
    track = read_coverage("eht-2017", load_source().pointing)
    with threadpool_limits(1):
        for pixels in (160, 400):
            compare(pixels, track.u[:ROWS], track.v[:ROWS])
