import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

from devkit.inputs import APRIL_6, SHARED, write_yaml
from tests.support import needs_shared
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.simulation.source import load_source, require_target
from visinfer.vlbi.averaging import average_scans
from visinfer.vlbi.ehtim_bridge import quiet_ehtim, to_obsdata
from visinfer.vlbi.groups import baseline_groups
from visinfer.vlbi.reading import read_coverage, read_observation
from visinfer.vlbi.stations import BY_CODE
from visinfer.vlbi.uvfits import read_uvfits

COUNTS = {
    "m87-2017/*095_lo*.uvfits": (18, 168),
    "m87-2017/*095_hi*.uvfits": (18, 168),
    "m87-2017/*096_lo*.uvfits": (25, 274),
    "m87-2017/*096_hi*.uvfits": (25, 284),
    "m87-2017/*100_lo*.uvfits": (7, 91),
    "m87-2017/*100_hi*.uvfits": (7, 96),
    "m87-2017/*101_lo*.uvfits": (22, 216),
    "m87-2017/*101_hi*.uvfits": (22, 223),
    "m87-2018/*111*": (33, 339),
    "m87-2018/*112*": (15, 51),
    "other-sources/*3C279*": (12, 113),
    "other-sources/*SGRA*": (8, 144),
    "other-sources/*OJ287*": (14, 174),
    "other-sources/mojave*": (10, 389),
}


@needs_shared
@pytest.mark.parametrize(("pattern", "counts"), COUNTS.items())
def test_public_files_have_their_known_scans_and_rows(pattern, counts):
    coverage = read_observation(next(SHARED.glob(pattern))).coverage
    assert (len(coverage.scan_times_h), len(coverage)) == counts


@needs_shared
@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_a_release_table_equals_its_uvfits(suffix):
    table, uvfits = read_observation(APRIL_6.with_suffix(suffix)), read_observation(APRIL_6)
    np.testing.assert_allclose(table.visibilities, uvfits.visibilities, atol=1e-6)
    np.testing.assert_allclose(table.coverage.sigma_jy, uvfits.coverage.sigma_jy, rtol=1e-4)
    np.testing.assert_allclose(table.coverage.u, uvfits.coverage.u, rtol=1e-5, atol=1e3)


@needs_shared
def test_dummy_cross_hands_and_single_hands_are_not_polarised():
    assert not read_observation(APRIL_6).coverage.polarised.any()
    coverage = read_observation(next(SHARED.glob("m87-2017-polarised/*ALMArot*"))).coverage
    assert coverage.polarised.tolist() == ["JC" not in name for name in coverage.baselines]


@needs_shared
def test_sgr_a_is_refused_with_the_reason(source):
    with pytest.raises(VisinferError, match="scattering"):
        require_target(source, read_observation(next(SHARED.glob("other-sources/*SGRA*"))).coverage, "file")


def test_baseline_groups_are_the_papers_table_10(track):
    expected = ["AA-JC AA-SM AP-JC AP-SM", "AA-AZ AP-AZ", "AA-LM AP-LM", "AA-PV AP-PV", "LM-PV", "AZ-PV", "JC-LM LM-SM"]
    expected += ["AZ-JC AZ-SM", "JC-PV PV-SM", "AZ-LM", "AA-AP JC-SM"]
    assert [" ".join(sorted(set(track.baselines[rows]))) for rows in baseline_groups(track).values()] == expected


def twice(raw, **second):
    names = ("frequency_hz", "time_h", "station1", "station2", "u", "v", "visibilities", "weights")
    return replace(
        raw, **{n: np.concatenate([getattr(raw, n), second.get(n, getattr(raw, n))], axis=-1) for n in names}
    )


def test_a_scan_is_averaged_with_inverse_variance_weights(mock_file):
    raw, once = read_uvfits(Location.of(mock_file))[0], read_observation(mock_file)
    both = average_scans(
        twice(raw, time_h=raw.time_h + 0.01, visibilities=5 * raw.visibilities, weights=3 * raw.weights), ""
    )
    np.testing.assert_allclose(both.visibilities, 4 * once.visibilities)
    np.testing.assert_allclose(both.coverage.sigma_jy, once.coverage.sigma_jy / 2)


def test_bands_with_their_own_station_phases_do_not_cancel(mock_file):
    raw, once = read_uvfits(Location.of(mock_file))[0], read_observation(mock_file)
    phase = np.random.default_rng(0).uniform(0, 7, len(raw.stations))
    turned = raw.visibilities * np.exp(1j * (phase[raw.station1] - phase[raw.station2]))
    both = average_scans(
        twice(raw, frequency_hz=raw.frequency_hz * 1.01, u=raw.u * 1.01, v=raw.v * 1.01, visibilities=turned), ""
    )
    np.testing.assert_allclose(both.visibilities, once.visibilities, atol=1e-6)
    assert both.coverage.frequency_hz == pytest.approx(once.coverage.frequency_hz * 1.005)


def rename_stations(hdus):
    hdus["AIPS AN"].data["ANNAME"] = [f"X{index}" for index in range(len(hdus["AIPS AN"].data))]


def keep_left_hand(hdus):
    hdus[0].data.data[..., 0, 2] = 0


def repeat_a_row(hdus):
    hdus[0].data = hdus[0].data[np.r_[0, : len(hdus[0].data)]]


@pytest.mark.parametrize("change", [rename_stations, keep_left_hand, repeat_a_row])
def test_a_file_saved_another_way_gives_the_same_visibilities(mock_file, tmp_path, change):
    with fits.open(mock_file) as hdus:
        change(hdus)
        hdus.writeto(tmp_path / "changed.uvfits")
    changed, original = read_observation(tmp_path / "changed.uvfits"), read_observation(mock_file)
    assert changed.coverage.stations == original.coverage.stations
    np.testing.assert_allclose(changed.visibilities, original.visibilities, atol=1e-7)


def test_an_obsdata_reads_like_its_file(mock_file):
    original = read_observation(mock_file)
    np.testing.assert_allclose(read_observation(to_obsdata(original)).visibilities, original.visibilities, atol=1e-9)


@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (0.5, "truncated"), (None, "no such file")])
def test_a_broken_file_gets_one_line_with_its_name_and_cause(mock_file, tmp_path, keep, cause):
    path = tmp_path / "broken.uvfits"
    if keep is not None:
        path.write_bytes(mock_file.read_bytes()[: int(keep * mock_file.stat().st_size)])
    with pytest.raises(VisinferError, match=rf"^\S*broken.uvfits: [^\n]*{cause}[^\n]*$"):
        read_observation(path)


def test_files_of_the_wrong_kind_are_named(tmp_path, library):
    fits.PrimaryHDU(np.ones((4, 4))).writeto(tmp_path / "image.fits")
    shutil.copy(library / "Sa0_1.hdf5", tmp_path / "movie.uvfits")
    for name, cause in (("image.fits", "not UVFITS"), ("movie.uvfits", "not a FITS file")):
        with pytest.raises(VisinferError, match=cause):
            read_observation(tmp_path / name)


def test_a_schedule_takes_its_stations_from_an_ehtim_array_file(tmp_path, source):
    sites = {"ALMA": BY_CODE["AA"].position_m, "LMT": BY_CODE["LM"].position_m, "NEW": (-1995000, -5037000, 3357000)}
    (tmp_path / "array.txt").write_text("".join(f"{name} {x} {y} {z} 1000\n" for name, (x, y, z) in sites.items()))
    times = {"start_h": 4, "stop_h": 6, "cadence_s": 1800, "integration_s": 100}
    coverage = read_coverage(
        write_yaml(tmp_path / "plan.yaml", array="array.txt", mjd=57849, frequency_ghz=230, **times), source
    )
    assert (sorted(coverage.stations), len(coverage)) == (["AA", "LM", "NEW"], 12)
    assert coverage.sigma_jy == pytest.approx(1000 / np.sqrt(2 * 2e9 * 100) / 0.88 / np.sqrt(2))


def test_field_rotation_equals_ehtims(track):
    with quiet_ehtim() as ehtim:
        helpers, station = ehtim.observing.obs_helpers, track.stations.index("SM")
        x, y, z = track.positions_m[station]
        gmst = helpers.utc_to_gmst(track.scan_times_h, track.mjd)
        hour = helpers.hr_angle(gmst * np.pi / 12, np.arctan2(y, x), track.ra_hours * np.pi / 12)
        dec = np.radians(track.dec_deg)
        parallactic = helpers.par_angle(hour, np.arctan2(z, np.hypot(x, y)), dec)
        turned = helpers.earthrot(np.array([x, y, z]), (gmst - track.ra_hours) * np.pi / 12)
        elevation = helpers.elev(turned, np.array([np.cos(dec), 0, np.sin(dec)]))
    np.testing.assert_allclose(track.field_rotation_rad()[:, station], parallactic - elevation + np.pi / 4, atol=2e-3)


def test_source_settings_change_only_what_they_name(tmp_path):
    changed = load_source(
        write_yaml(tmp_path / "source.yaml", jet_angle_deg=270, stations={"SMT": {"gain_per_scan": 0.4}})
    )
    assert (changed.jet_angle_deg, changed.theta_g_uas) == (270, 3.8)
    assert (changed.errors_of("AZ").gain_per_scan, changed.errors_of("LM").gain_per_scan) == (0.4, 0.3)
    with pytest.raises(VisinferError, match="also needs name, jet_angle_deg"):
        load_source(write_yaml(tmp_path / "other.yaml", ra_hours=3))
