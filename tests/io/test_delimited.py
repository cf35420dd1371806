import pytest
from hypothesis import given
from hypothesis import strategies as st

from visinfer.errors import VisinferError
from visinfer.io.delimited import read_table


def values(content):
    table = read_table(content, ["path"], max_rows=100)
    return [(row["path"], table.number(line, "spin")) for line, row in table.rows.items()]


@given(
    separator=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    title=st.sampled_from([[], ["Our runs, May"], ["sep=;"], ["# note", ""]]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    comma=st.booleans(),
    blank=st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(separator, newline, encoding, title, case, comma, blank):
    mark = "," if comma and separator != "," else "."
    rows = [[case("path"), case("spin")], ["β1 é.h5", f"-0{mark}5"], *[["", ""]] * blank, ["b.h5", f"9{mark}4e-1"]]
    text = newline.join([*title, *map(separator.join, rows), ""])
    assert values(text.encode(encoding)) == [("β1 é.h5", -0.5), ("b.h5", 0.94)]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_not_guessed(encoding):
    with pytest.raises(VisinferError, match="save it as UTF-8"):
        values("path,spin\né.h5,1".encode(encoding))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path;spin\na;0.5\nb;1,000\n", "line 3.*ambiguous"),
        ("path,spin\na,0,5\n", "line 2: has 3 values"),
        ("path,spin,Spin\na,1,2\n", "appears twice"),
        ("path,spin\n", "no rows"),
        ("name,spin\na,1\n", "no header"),
        ("path,spin\na,fast\n", "line 2.*'fast'"),
        ("path,spin\n" + "a,1\n" * 500, "limit"),
    ],
)
def test_an_unclear_table_names_the_cause(text, cause):
    with pytest.raises(VisinferError, match=cause):
        values(text.encode())
