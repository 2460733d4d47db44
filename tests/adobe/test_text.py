import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.adobe import manifest, text
from piste.errors import PisteError
from support.adobe import field

NAMES = ["a", "b", "c"]
values = st.text('\t\n\r\\"^xé日', max_size=5)


def parse(data, size=1000):
    parser = text.Parser(NAMES, "utf-8")
    tables = [parser.parse(block) for block in text.blocks(io.BytesIO(data), size)]
    return [
        [row.get(name, "") or "" for name in NAMES] for one in tables for row in one.to_pylist()
    ]


@given(
    st.lists(st.tuples(values, values, values.map(lambda v: v.rstrip("\r")))), st.integers(1, 60)
)
def test_any_values_survive_any_block_size(rows, size):
    data = b"".join(b"\t".join(map(field, row)) + b"\n" for row in rows)

    assert parse(data, size) == [list(row) for row in rows]


@given(st.lists(st.sampled_from([b"\t", b"\n", b"\r", b"\\", b"\xe9", b"x"])), st.integers(1, 20))
def test_any_bytes_give_rows_or_a_wrong_width(pieces, size):
    try:
        rows = parse(b"".join(pieces), size)
    except text.WrongWidthError:
        return
    assert str(rows).count("é") == pieces.count(b"\xe9")


@pytest.mark.parametrize(
    ("data", "row"),
    [
        (b"C:\\dir\t\\\\\tz\n", ["C:\\dir", "\\", "z"]),
        (b"one\\\r\ntwo\t\tz\n", ["one\r\ntwo", "", "z"]),
        (b"\xe9\t\xc3\xa9\t\xe9\xc3\xa9", ["é", "é", "éé"]),
        (b"\xef\xbb\xbfx\ty\tz\r\n\r\n", ["x", "y", "z"]),
    ],
)
def test_odd_bytes(data, row):
    assert parse(data) == [row]


def test_column_names_are_safe_and_distinct():
    header = "\ufeffEvar1\tsocial (deprecated)\ta.b-c\ta b c\tsuite\t\t1st\r\n"

    assert text.column_names(header) == [
        "evar1",
        "social_deprecated",
        "a_b_c",
        "a_b_c_2",
        "suite_2",
        "column_6",
        "_1st",
    ]


@given(
    st.lists(
        st.sampled_from(["Data-File: a", "Data-Files: 1", "File-Size: x", "", ":", "MD5-Digest: 0"])
    )
)
def test_a_broken_manifest_is_refused(lines):
    with pytest.raises(PisteError, match="not a whole manifest"):
        manifest.parse("\n".join(lines))
