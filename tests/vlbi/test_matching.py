from dataclasses import replace

import numpy as np
import pytest

from tests.vlbi.files import NAMES, POSITIONS_M, antennas, hdus_of, track
from tests.vlbi.test_uvfits import CLEAN, MOVED_M, assert_agrees, clean, read  # noqa: F401
from visinfer.vlbi.matching import match_rows
from visinfer.vlbi.stations import BY_CODE, built_in

JCMT, SMA = BY_CODE["JC"].position_m, BY_CODE["SM"].position_m


@pytest.mark.parametrize(
    ("name", "position_m", "code"),
    [
        ("SMA", MOVED_M[6], "SM"),
        ("SMA", JCMT, "SM"),
        ("JCMT", SMA, "JC"),
        ("7", SMA, "SM"),
        ("7", MOVED_M[6], None),
        ("5", MOVED_M[4], "LM"),
        ("SPT", (0.01, 0.01, -6359609.7), "SP"),
        ("GLT", (1500692, -1191735, 6066409), None),
        ("SM", BY_CODE["AZ"].position_m, "AZ"),
    ],
)
def test_a_station_is_known_by_its_name_and_position_together(name, position_m, code):
    (found,) = built_in([name], np.array([position_m]))
    assert (found and found.code) == code


def test_jcmt_does_not_stand_in_for_sma_nor_does_its_reference_antenna(read, clean):  # noqa: F811
    def without(station):
        return read(CLEAN[(CLEAN.first != NAMES.index(station)) & (CLEAN.second != NAMES.index(station))]).coverage

    assert match_rows(without("SM"), without("JC")).reasons() == {"of the station JC, which the model lacks": 25}
    names, positions_m = [name.replace("JC", "SR") for name in NAMES], POSITIONS_M[[0, 1, 2, 6, 4, 5, 6]]
    both = read(hdus_of(CLEAN, tables=[antennas(names=names, positions_m=positions_m)])).coverage
    assert match_rows(both, clean.coverage).reasons() == {"of the station SM/SR, which the model lacks": 30}


def test_a_model_that_has_its_stations_in_another_order_gets_the_conjugate(clean):  # noqa: F811
    coverage = clean.coverage
    last = len(coverage.stations) - 1
    ends = {"station1": last - coverage.station2, "station2": last - coverage.station1, "u": -coverage.u}
    names = tuple(name.replace("SM", "SMA") for name in coverage.stations[::-1])
    trained = replace(coverage, stations=names, positions_m=coverage.positions_m[::-1], v=-coverage.v, **ends)
    np.testing.assert_allclose(match_rows(coverage, trained).place(clean).visibilities, clean.visibilities.conj())


def test_the_parts_of_a_scan_are_joined_whatever_their_station_phases(read, clean):  # noqa: F811
    minute = np.round(CLEAN.time_h * 60 - 0.5).astype(int)
    rephased = CLEAN.rephased(np.random.default_rng(0), minute)
    found = read(rephased[~np.isin(minute, (183, 184, 204))].averaged(20))
    assert len(found.coverage.scan_times_h) == 7
    assert assert_agrees(found, clean).all()


def test_rows_without_a_place_name_their_time_and_another_night_is_not_joined(read, clean):  # noqa: F811
    late = read(CLEAN + track([300]))
    assert match_rows(late.coverage, clean.coverage).reasons() == {
        "in scans at 05:02 UTC, for which the model has none": 21
    }
    nights = read(CLEAN + track([182 + 1437]))
    assert (match_rows(nights.coverage, clean.coverage).row >= 0).tolist() == [True] * 105 + [False] * 21
