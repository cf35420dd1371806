"""From the stored documents of earlier model formats to today's."""

from typing import Any

import numpy as np

# What format 1's features were computed with. These never change, whatever becomes of today's.
_FORMAT_1_CONSTANTS = {
    "kernel_width": 0.5,
    "baseline_noise_jy": 0.015,
    "triangle_noise_jy": 0.03,
    "amplitude_floor_jy": 0.02,
    "fraction_floor_jy": 0.05,
    "fraction_scale": 4.0,
    "log_typical": -2.0,
    "log_scale": 1.5,
    "damping": 0.05,
    "half_weight": 0.5,
}


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Its targets have no grid, which stands for the uniform prior that it assumed. Its folds are computed again."""
    for part in [*document["packs"], *document["references"].values()]:
        if part["anchors"]:
            part["anchors"] |= {name: np.array([value]) for name, value in _FORMAT_1_CONSTANTS.items()}
    protocol, members = document["protocol"], len(document["packs"][0]["seen"])
    if protocol["split"] == "simulation" and members > protocol["folds"]:
        # With two folds, a family that stops early trained three members and was scored as if it had two.
        protocol["folds"], document["calibrations"] = members, {}
        document["about"] |= {"coverage_curve": None, "no_interval": "they were set on simulations that it had seen"}
    document["about"]["stored_format"] = 1
    return document | {"folds": None}
