import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import visinfer
from tests.vlbi.writers import by_ehtim
from visinfer.errors import VisinferError
from visinfer.vlbi.reading import read_observation

COLUMNS = ["#time(UTC)", "T1", "T2", "U(lambda)", "V(lambda)", "Iamp(Jy)", "Iphase(d)", "Isigma(Jy)"]
ROWS = [[f"{1 + n / 1000}", "AA", "PV", "-4e9", "4.5e9", "0.1", "170.5", "0.1"] for n in range(100)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.csv"

    def written(rows=ROWS, source="M87", separator=",", newline="\n", encoding="utf-8", change=str):
        lines = [change(separator.join(cells)) for cells in [COLUMNS, *rows]]
        title = f"#SRC:{source},DATE(MJD):57849,FREQ:227GHz"
        path.write_bytes(newline.join([title, *lines, ""]).encode(encoding))
        return read_observation(path)

    return written


def changed(column, cell, row=7):
    return [
        [*cells[:column], cell, *cells[column + 1 :]] if row in (n, None) else cells for n, cells in enumerate(ROWS)
    ]


@given(
    separator=st.sampled_from([",", ";", "\t", " ", "   ", ", "]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    source=st.sampled_from(["M87", "M 87", "Virgo A", "3C 274", "1228+126"]),
    style=st.sampled_from(["plain", "lower", "comma", "quoted comma", "trailing", "minus", "note"]),
)
def test_a_table_reads_the_same_however_it_was_saved(read, separator, newline, encoding, source, style):
    rows, change = ROWS, {"lower": str.lower, "trailing": lambda line: line + separator * 2}.get(style, str)
    if style == "quoted comma" or (style == "comma" and "," not in separator):
        rows = [[f'"{cell}"'.replace(".", ",").strip('"' * (style == "comma")) for cell in cells] for cells in ROWS]
    elif style in ("minus", "note"):
        rows = changed(3, "−4e9") if style == "minus" else [*ROWS[:9], ["# a", *"note, at 1.5 length"], *ROWS[9:]]
    found = read(rows, source, separator, newline, encoding, change)
    assert (found.counts.read, found.coverage.ra_hours) == (100, pytest.approx(12.51373))
    assert found.visibilities[0] == pytest.approx([0.1 * np.exp(1j * np.radians(170.5))])
    assert [*found.coverage.u, *found.coverage.sigma_jy] == pytest.approx([-4e9, 0.01])


@pytest.mark.parametrize(
    ("rows", "reason", "count"),
    [
        (changed(3, "nan"), "with a missing value", 1),
        (changed(5, ""), "with a missing value", 1),
        (changed(7, "0"), "without weight", 1),
        (ROWS * 2, "repeats of another row", 100),
    ],
)
def test_a_row_that_is_left_out_is_counted(read, rows, reason, count):
    found = read(rows)
    assert (found.counts.read, found.flagged) == (len(rows), {reason: count})
    assert found.coverage.sigma_jy == pytest.approx([0.1 / np.sqrt(len(rows) - count)])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": changed(3, "4", None), "change": lambda line: line.replace("4.5e9", "4")}, "wavelengths apart"),
        ({"rows": changed(6, "2.9", None)}, "radians"),
        ({"rows": changed(5, "bright")}, "line 10: iamp must be a number, got 'bright'"),
        ({"rows": changed(3, "4,323"), "separator": ";"}, "line 10: u must be a number, got '4,323'"),
        ({"rows": changed(5, "0,1")}, "line 10: has 9 values, but the header has 8"),
        ({"rows": changed(5, "0,1", 0)}, "line 3: has 9 values"),
        ({"rows": changed(2, "XX")}, "line 10: the station 'XX' has no known position"),
        ({"rows": [*ROWS[:50], ["#SRC:M87,DATE(MJD):57850,FREQ:227GHz"], *ROWS[50:]]}, "MJD 57849 and 57850"),
        ({"change": lambda line: line.replace("Iamp(Jy)", "Iamp(mJy)")}, r"column\(s\) iamp\(jy\)$"),
        ({"rows": []}, "no rows"),
        ({"encoding": "utf-16"}, "save it as UTF-8"),
    ],
)
def test_an_unclear_table_names_the_cause(read, options, cause):
    with pytest.raises(VisinferError, match=cause):
        read(**options)


@pytest.mark.parametrize("polrep", ["stokes", "circ"])
def test_ehtims_text_equals_its_uvfits_also_when_gzipped(library, tmp_path, polrep):
    (mock,) = visinfer.mock(library, "eht-2017", tmp_path / "a.uvfits", stokes="IQU").files
    text = by_ehtim(mock, tmp_path / "a.txt", lambda obsdata: obsdata.switch_polrep(polrep))
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(text.read_bytes()))
    found, expected = read_observation(tmp_path / "a.txt.gz"), read_observation(mock)
    assert found.coverage.is_like(expected.coverage)
    assert found.coverage.polarised.all()
    np.testing.assert_allclose(found.visibilities, expected.visibilities, atol=1e-5)
    assert visinfer.inspect(text)[0]["rows_read"] == len(expected.coverage)
