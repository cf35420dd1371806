"""Each legal way to store one observation, and what astronomers do to it before they infer."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from tests.vlbi.files import (
    DEC_DEG,
    FREQUENCY_HZ,
    NAMES,
    POSITIONS_M,
    RA_DEG,
    antennas,
    flag_table,
    hdus_of,
    table,
    track,
)
from visinfer.errors import VisinferError
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.matching import match_rows
from visinfer.vlbi.reading import read_observation

CLEAN, RNG = track(), np.random.default_rng(1)
COUNT = len(CLEAN.time_h)
HIGH = 1 + 2e9 / FREQUENCY_HZ


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("uvfits") / "a.uvfits"

    def written(hdus, **cards):
        hdus = hdus if isinstance(hdus, fits.HDUList) else hdus_of(hdus)
        hdus[0].header.update(cards)
        hdus.writeto(path, overwrite=True)
        return read_observation(path)

    return written


@pytest.fixture(scope="module")
def clean(read):
    return read(CLEAN)


def assert_same(found, clean):
    assert found.coverage.stations == clean.coverage.stations
    assert found.coverage.is_like(clean.coverage)
    np.testing.assert_allclose(found.visibilities[0], clean.visibilities[0], atol=1e-5)


def assert_agrees(found, clean, sigmas=3):
    """As it reaches a model of the clean coverage, but for station phases. Returns the rows that are there."""
    values, (sigma, *_), _ = match_rows(found.coverage, clean.coverage).place(found)
    there = sigma > 0
    ratio, error = values[0] / clean.visibilities[0], sigma / np.abs(clean.visibilities[0])
    assert (np.abs(np.abs(ratio) - 1) <= sigmas * error)[there].all()
    ab, bc, ac = rows = triangles(clean.coverage, there)
    assert (np.abs(np.angle(ratio[ab] * ratio[bc] / ratio[ac])) < sigmas * np.linalg.norm(error[rows], axis=0)).all()
    return there


def test_a_scan_is_the_mean_of_its_records(clean):
    coverage, own = clean.coverage, (CLEAN.scan == 0) & (CLEAN.first == NAMES.index("AA")) & (CLEAN.second == 5)
    row = np.argmax(coverage.baselines == "AA-PV")
    assert (len(coverage.scan_times_h), len(coverage), coverage.frequency_hz) == (5, 105, FREQUENCY_HZ)
    assert (
        clean.visibilities[0, row],
        coverage.u[row] + 1j * coverage.v[row],
        coverage.sigma_jy[row],
    ) == pytest.approx((CLEAN.values[own].mean(), CLEAN.uv_s[own].mean() * FREQUENCY_HZ, 0.03 / np.sqrt(12)), rel=1e-6)
    assert str(clean.counts) == "1,260 read, 0 flagged, 1,155 merged by averaging"


def around(centre_m, *, turned):
    angle = np.arctan2(centre_m[1], centre_m[0]) * turned
    x, y, z = (POSITIONS_M - centre_m).T
    local = np.column_stack([x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle), z])
    return antennas(positions_m=local, **dict(zip(("ARRAYX", "ARRAYY", "ARRAYZ"), centre_m, strict=True)))


def in_subarrays(**parameters):
    late = CLEAN.scan > 2
    numbers = np.where(late, 7 - np.array([CLEAN.first, CLEAN.second]), 1 + np.array([CLEAN.first, CLEAN.second]))
    if parameters:
        parameters |= {"ANTENNA1": numbers[0], "ANTENNA2": numbers[1], "SUBARRAY": 1 + late}
    tables = [antennas(), antennas(range(7, 0, -1), version=2)]
    return hdus_of(CLEAN, tables=tables, **{"BASELINE": 256 * numbers[0] + numbers[1] + late / 100} | parameters)


def sources(*rows):
    numbers, names, ra, dec = zip(*rows, strict=True)
    return table("SU", **{"ID._NO.": numbers}, SOURCE=np.array(names, "S16"), RAEPO=ra, DECEPO=dec)


NOWHERE = {"CRVAL6": 0, "CRVAL7": 0}
M87, QUASAR = (3, "3C274", RA_DEG, DEC_DEG), (1, "3C279", 194.05, -5.79)
MOVED_M = POSITIONS_M + np.array([(0, 0, 0)] * 4 + [(2, -35, -79), (0, 0, 4), (32, -219, -185)])
LONG_NAMES = ("Alma", "APEX", "SMT", "JCMT", "LMT", "IRAM-30m", "SMA")
LAYOUTS = {
    "other numbers": lambda: (hdus_of(CLEAN, (9, 3, 200, 17, 5, 1, 2)), {}),
    "numbers past 255": lambda: (
        hdus_of(CLEAN, range(300, 307), BASELINE=65536 + 2048 * (300 + CLEAN.first) + 300 + CLEAN.second),
        {},
    ),
    "reversed baselines": lambda: (CLEAN.reversed(RNG.random(COUNT) < 0.5), {}),
    "shuffled and repeated": lambda: ((CLEAN + CLEAN[:99])[RNG.permutation(COUNT + 99)], {}),
    "subarrays in the baseline": lambda: (in_subarrays(), {}),
    "subarrays in columns": lambda: (in_subarrays(BASELINE=None), {}),
    "channels": lambda: (hdus_of(CLEAN, channels=8), {}),
    "IFs of channels": lambda: (hdus_of(CLEAN.in_ifs(-5e8, 0, 5e8), channels=2), {}),
    "an IF's offset": lambda: (CLEAN.in_ifs(14e9), {"CRVAL4": FREQUENCY_HZ - 14e9}),
    "wavelengths": lambda: (replace(CLEAN, uv_s=CLEAN.uv_s * FREQUENCY_HZ), {"PTYPE1": "UU-L", "PTYPE2": "VV-L"}),
    "LL first": lambda: (CLEAN, {"CRVAL3": -2, "CDELT3": 1}),
    "a centre": lambda: (hdus_of(CLEAN, tables=[around(POSITIONS_M.mean(axis=0), turned=False)]), {}),
    "a centre and its longitude": lambda: (hdus_of(CLEAN, tables=[around(POSITIONS_M[2], turned=True)]), {}),
    "left-handed": lambda: (
        hdus_of(CLEAN, tables=[antennas(positions_m=POSITIONS_M * [1, -1, 1], XYZHAND="LEFT")]),
        {},
    ),
    "ehtim's array": lambda: (hdus_of(CLEAN, tables=[antennas(names=LONG_NAMES, positions_m=MOVED_M)]), {}),
    "no names": lambda: (hdus_of(CLEAN, tables=[antennas(names=list("1234567"))]), {}),
    "no positions": lambda: (hdus_of(CLEAN, tables=[antennas(positions_m=0 * POSITIONS_M)]), {}),
    "a source table": lambda: (hdus_of(CLEAN, tables=[antennas(), sources(M87)], SOURCE=[3] * COUNT), NOWHERE),
    "a negative right ascension": lambda: (CLEAN, {"CRVAL6": RA_DEG - 360}),
    "B1950": lambda: (CLEAN, {"CRVAL6": 187.07321, "CRVAL7": 12.66715, "EPOCH": 1950.0}),
    "only OBSRA": lambda: (CLEAN, NOWHERE | {"OBJECT": "x", "OBSRA": RA_DEG, "OBSDEC": DEC_DEG}),
} | {name: lambda name=name: (CLEAN, NOWHERE | {"OBJECT": name}) for name in ("3C 274", "1228+126", "Virgo A", "M 87")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_the_same(read, clean, layout):
    hdus, cards = LAYOUTS[layout]()
    found = read(hdus, **cards)
    if layout == "B1950":
        assert (15 * found.coverage.ra_hours, found.coverage.dec_deg) == pytest.approx((RA_DEG, DEC_DEG), abs=3e-4)
    else:
        assert_same(found, clean)


def test_a_gzipped_file_reads_the_same_and_a_cut_one_is_named(clean, tmp_path):
    hdus_of(CLEAN).writeto(tmp_path / "plain.uvfits")
    (tmp_path / "a.uvfits.gz").write_bytes(packed := gzip.compress((tmp_path / "plain.uvfits").read_bytes()))
    assert_same(found := read_observation(tmp_path / "a.uvfits.gz"), clean)
    assert found.coverage.name == "a"
    (tmp_path / "a.uvfits.gz").write_bytes(packed[:-99])
    with pytest.raises(VisinferError, match="gzip stream is damaged or truncated"):
        read_observation(tmp_path / "a.uvfits.gz")


def test_of_several_sources_the_target_is_read(read, clean):
    both = CLEAN + replace(CLEAN, time_h=CLEAN.time_h - 0.1, values=9 * CLEAN.values)
    found = read(hdus_of(both, tables=[antennas(), sources(QUASAR, M87)], SOURCE=np.repeat([3, 1], COUNT)), **NOWHERE)
    assert_same(found, clean)
    assert found.flagged == {"of other sources": COUNT}


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_a_hand_that_has_a_weight_and_no_value_does_not_count_as_zero(read, clean, missing):
    hdus = hdus_of(CLEAN)
    hdus[0].data.data[..., 1, :2] = missing
    hdus[0].data.data[0, ..., 0, 0] = np.nan
    found = read(hdus)
    assert np.abs(found.visibilities[0] - clean.visibilities[0]).round(5).astype(bool).sum() == 1
    assert np.median(found.coverage.sigma_jy / clean.coverage.sigma_jy) == pytest.approx(np.sqrt(2))
    assert found.counts.flagged == {"with a missing value": 1}


PAIR, SECOND_SCAN = (CLEAN.first == 1) & (CLEAN.second == 4), CLEAN.scan == 1


@pytest.mark.parametrize(
    ("flag", "rows", "part"),
    [
        ({"ANTS": (5, 2)}, PAIR, ()),
        ({"ANTS": (5, 0)}, (CLEAN.first == 4) | (CLEAN.second == 4), ()),
        ({"TIME_RANGE": (200 / 1440, 210 / 1440)}, SECOND_SCAN, ()),
        ({"ANTS": (2, 5), "IFS": (2, 2)}, PAIR, (1,)),
        ({"ANTS": (2, 5), "CHANS": (2, 3)}, PAIR, (slice(None), slice(1, 3))),
        ({"ANTS": (2, 5), "PFLAGS": (False, True, False, False)}, PAIR, (slice(None), slice(None), 1)),
        ({"ANTS": (2, 5), "SOURCE": 7}, ~PAIR & PAIR, ()),
        ({"ANTS": (2, 5), "SUBARRAY": 2}, ~PAIR & PAIR, ()),
    ],
)
def test_a_flag_table_does_what_a_weight_of_zero_does(read, flag, rows, part):
    by_table, by_weight = (hdus_of(CLEAN.in_ifs(-2e8, 2e8), channels=4) for _ in range(2))
    by_table.extend([flag_table({"ANTS": (1, 0)}), flag_table(flag, version=2)])
    by_table[0].data.data[rows, 0, 0, *part, ..., 0] = 50
    by_weight[0].data.data[rows, 0, 0, *part, ..., 2] = 0
    assert_same(found := read(by_table), expected := read(by_weight))
    assert found.flagged.get("in the flag table") == expected.flagged.get("without weight")


def high_band(records):
    """As another file's rows, joined under the low band's frequency."""
    return replace(records.rephased(RNG), uv_s=records.uv_s * HIGH)


@pytest.mark.parametrize("seconds", [20, 60])
@pytest.mark.parametrize("offset_h", [0, 1e-5])
def test_bands_merged_under_one_frequency_are_told_apart_and_aligned(read, clean, offset_h, seconds):
    low = CLEAN.averaged(seconds)
    found = read(low[low.first + low.second > 1] + replace(high_band(low), time_h=low.time_h + offset_h))
    assert assert_agrees(found, clean, 0.1).all()
    assert found.coverage.frequency_hz == pytest.approx(FREQUENCY_HZ + 1e9, rel=1e-4)


def test_bands_as_two_channels_are_aligned(read, clean):
    hdus = hdus_of(CLEAN, channels=2)
    hdus[0].data.data[..., 1, :, :2] = hdus_of(CLEAN.rephased(RNG))[0].data.data[..., 0, :, :2]
    assert assert_agrees(read(hdus, CDELT4=2e9), clean, 0.1).all()


def test_a_baseline_that_nothing_ties_to_the_other_band_is_left_out(read, clean):
    records = CLEAN.in_ifs(0, 2e9).rephased(RNG)
    records.weights[SECOND_SCAN & PAIR, 0] = records.weights[SECOND_SCAN & ~PAIR, 1] = 0
    found = read(records)
    assert assert_agrees(found, clean, 0.1).sum() == 104
    assert found.flagged["whose station phases cannot be tied to the rest of their scan"] == 12


def test_station_phases_that_change_with_each_record_do_not_cancel(read, clean):
    found = read(CLEAN.rephased(RNG, np.unique(CLEAN.time_h, return_inverse=True)[1]))
    assert assert_agrees(found, clean, 1).all()


@pytest.mark.parametrize("seconds", [60, 90, 120, 300])
def test_averaged_records_keep_their_scans(read, clean, seconds):
    found = read(CLEAN.averaged(seconds))
    np.testing.assert_allclose(found.coverage.u, clean.coverage.u, atol=1e4)
    np.testing.assert_allclose(found.visibilities, clean.visibilities, atol=1e-5)


def test_scan_averages_with_each_baselines_own_time_keep_their_scans(read, clean):
    scans = track(records=1, step_s=240)
    assert len(read(replace(scans, time_h=scans.time_h + scans.first / 120)).coverage.scan_times_h) == 5
    late = np.where(scans.second == 6, 2.5 / 60, 0)
    assert len(read(replace(scans, time_h=scans.time_h + late)).coverage.scan_times_h) == 5


@pytest.mark.parametrize(("step_s", "scans"), [(30, 6), (300, 12), (600, 6)])
def test_a_track_without_gaps_is_not_one_scan(read, step_s, scans):
    assert len(read(track([180], 3600 // step_s, step_s)).coverage.scan_times_h) == scans


@given(
    seed=st.integers(0, 2**32),
    seconds=st.sampled_from([None, 30, 60, 100, 120, 240, 300, 600]),
    offsets_hz=st.sampled_from([(0,), (-1e9, 1e9), (-9e8, -3e8, 3e8, 9e8)]),
    lost=st.sampled_from([0, 0.1, 0.4]),
    station=st.sampled_from([None, *range(7)]),
    rephase=st.booleans(),
)
def test_what_reaches_the_model_survives_any_processing(read, clean, seed, seconds, offsets_hz, lost, station, rephase):
    rng = np.random.default_rng(seed)
    records = CLEAN[rng.random(COUNT) >= lost].in_ifs(*offsets_hz)
    records = records.rephased(rng) if rephase else records
    records = records.averaged(seconds) if seconds else records
    records = records.reversed(rng.random(len(records.time_h)) < 0.5)[rng.permutation(len(records.time_h))]
    numbers = rng.choice(np.arange(1, 99), 7, replace=False)
    hdus = hdus_of(records, numbers, channels=int(rng.integers(1, 4)))
    if station is not None:
        hdus.append(flag_table({"ANTS": (numbers[station], 0)}))
    found = read(hdus)
    there = assert_agrees(found, clean, 3.5 if lost else 0.1)
    assert there.tolist() == [station is None or NAMES[station] not in name for name in clean.coverage.baselines]
    assert found.counts.read == len(records.time_h) * len(offsets_hz)


def without_antennas():
    return fits.HDUList(hdus_of(CLEAN)[:2])


FAULTS = {
    "only one row for each time and baseline": lambda: (CLEAN[::2] + high_band(CLEAN)[1::2], {}),
    "merged bands that have lost their frequencies": lambda: (CLEAN + CLEAN.rephased(RNG), {}),
    "2 bands from 227.1 to 345.1 GHz": lambda: (CLEAN.in_ifs(0, 118e9), {}),
    "may be turned by 180°": lambda: (replace(CLEAN, uv_s=-CLEAN.uv_s), {}),
    "wavelengths apart": lambda: (replace(CLEAN, uv_s=CLEAN.uv_s / 1e6), {}),
    "linear-feed": lambda: (CLEAN, {"CRVAL3": -5}),
    "neither Stokes I nor a parallel hand": lambda: (CLEAN, {"CRVAL3": -3}),
    "no FREQ axis": lambda: (CLEAN, {"CTYPE4": "VELO"}),
    "no radio frequency": lambda: (CLEAN, {"CRVAL4": 227.07}),
    "no antenna table": lambda: (without_antennas(), {}),
    "rows have no BASELINE": lambda: (hdus_of(CLEAN, BASELINE=None), {}),
    r"no usable visibilities \(1,260 without weight\)": lambda: (replace(CLEAN, weights=-CLEAN.weights), {}),
    "1,260 of a station that no antenna table lists": lambda: (hdus_of(CLEAN, tables=[antennas(range(11, 18))]), {}),
    "position of the source 'MULTI' is not known": lambda: (CLEAN, NOWHERE | {"OBJECT": "MULTI"}),
    r"several sources \(3C279, OJ287\), and none is M87": lambda: (
        hdus_of(CLEAN, tables=[antennas(), sources(QUASAR, (2, "OJ287", 133.7, 20.1))], SOURCE=1 + SECOND_SCAN),
        {},
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_what_cannot_be_read_right_is_refused_by_its_cause(read, cause):
    hdus, cards = FAULTS[cause]()
    with pytest.raises(VisinferError, match=cause):
        read(hdus, **cards)
