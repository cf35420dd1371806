"""The figures of arXiv:2504.21840, to stand beside ours."""

SANE_SPINS = (-0.94, -0.5, 0.0, 0.5, 0.94)

# Tables 3 and 4: R² in per cent for spin and R_high, by pipeline, state and noise.
R2_PERCENT = {
    ("static", "SANE", "none"): (92.40, 66.93),
    ("static", "SANE", "thermal"): (90.69, 48.71),
    ("static", "MAD", "none"): (42.83, 2.07),
    ("static", "MAD", "thermal"): (27.16, 0.99),
    ("sequential", "SANE", "none"): (89.92, 70.51),
    ("sequential", "SANE", "thermal"): (93.25, 60.86),
    ("sequential", "MAD", "none"): (92.54, 61.04),
    ("sequential", "MAD", "thermal"): (91.49, 39.05),
}

# Table 5, from SANE models: spin and R_high by the day's MJD and the band, without noise and with it.
_M87 = {
    (57848, "hi"): ((-0.4291, 1.0962), (-0.6877, 1.0399)),
    (57848, "lo"): ((-0.6294, 1.8945), (-0.6710, 2.5898)),
    (57849, "hi"): ((-0.7845, 1.6892), (-0.7181, 1.7047)),
    (57849, "lo"): ((-0.8501, 4.2501), (-0.8887, 3.0496)),
    (57853, "hi"): ((-0.8945, 1.8008), (-0.6359, 1.0709)),
    (57853, "lo"): ((-0.8497, 5.3486), (-0.9019, 16.5867)),
    (57854, "hi"): ((-0.8920, 1.0102), (-0.6873, 1.3573)),
    (57854, "lo"): ((-0.9136, 11.8475), (-0.8688, 1.5934)),
}


def m87_estimate(mjd: int, frequency_hz: float, noise: str) -> tuple[float, float] | tuple[None, None]:
    """The columns headed Hi and Lo are taken as the 229 and 227 GHz files, although the caption swaps them."""
    pair = _M87.get((mjd, {227: "lo", 229: "hi"}.get(round(frequency_hz / 1e9), "")))
    return pair[noise == "thermal"] if pair else (None, None)
