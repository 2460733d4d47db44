import bz2
import gzip
import json
import lzma
import zlib
from codecs import BOM_UTF8

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import piste
from piste.errors import PisteError
from piste.extract import blocks, files
from piste.lake.atomic import Lines
from piste.model.event import FIELDS
from support.archives import BLOG_POST, joined, line, rows

HEADER = "\t".join(FIELDS).encode()
TIME = "2024-03-10 11:12:13"
LINES = [line(app_id=f'"{n}', contexts=BLOG_POST, true_tstamp=TIME) for n in range(40)]
APPS = [(f'"{n}',) for n in range(40)]
PLAIN = joined(*LINES)
COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "xz": lzma.compress,
}
SAVED = {
    "plain": PLAIN,
    "no last newline": PLAIN[:-1],
    "crlf": PLAIN.replace(b"\n", b"\r\n"),
    "marks": joined(*(BOM_UTF8 + text for text in LINES)),
    "blank lines": b"\n" + PLAIN.replace(b"\n", b"\n\n") + b" \n" + b"\t" * 130,
    "header": BOM_UTF8 + HEADER.upper() + b"\r\n" + PLAIN,
    "padded gzip": gzip.compress(PLAIN) + bytes(100),
    **{name: compress(PLAIN) for name, compress in COMPRESSORS.items()},
    **{
        f"{name} members": compress(PLAIN[:999]) + compress(b"") + compress(PLAIN[999:])
        for name, compress in COMPRESSORS.items()
    },
}


@pytest.fixture(params=[2000, blocks.BLOCK_BYTES], ids=["many blocks", "one block"])
def _block_sizes(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)


def bad_rows(file):
    return [json.loads(text)["data"] for text in file.read_text().splitlines()]


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(archive, form):
    found = rows(archive.save(SAVED[form], "part-0"), "app_id, true_tstamp string")

    assert found == [(app, TIME) for (app,) in APPS]


@pytest.mark.parametrize("widths", [(108, 108), (125, 125), (131, 108, 125)])
def test_old_lines_are_padded(archive, widths):
    fields = {"doc_height": "9", "domain_sessionid": "s", "event_name": "e"}
    file = archive.save(b"\n".join(line(width, **fields) for width in widths))
    expected = {108: (9, None, None), 125: (9, "s", None), 131: (9, "s", "e")}

    assert rows(file, fields) == [expected[width] for width in widths]


@pytest.mark.parametrize("digits", range(10))
def test_any_fraction_reads_and_lost_digits_are_reported(archive, caplog, digits):
    text = f"2024-03-10 12:00:00.{'123456789'[:digits]}".rstrip(".")

    instant = archive.value("collector_tstamp", collector_tstamp=text)

    assert instant.microsecond == int("123456"[:digits].ljust(6, "0"))
    assert ("collector_tstamp has more digits" in caplog.text) == (digits > 6)


def test_folders_and_globs_give_each_file_once_without_markers(archive, monkeypatch):
    archive.write(LINES[1], name="run=2/part-0")
    archive.save(gzip.compress(joined(LINES[0])), "run=1/deep/part-0.gz")
    archive.save(b"", "run=1/part-1")
    for marker in ("run=2/_SUCCESS", "run=2/.part-0.crc", "_temporary/part-0", "run=1_$folder$"):
        archive.save(b"not events", marker)
    monkeypatch.chdir(archive.folder)

    for paths in (archive.folder, "run=*", "run=*/*", ["run=1", ".", "run=2/part-0"]):
        assert rows(paths, "app_id") == APPS[:2]


@pytest.mark.parametrize(
    ("path", "words"),
    [("*.gz", "No file or folder matches"), (".", "no event files"), ("ftp://a/b", "Cannot open")],
)
def test_a_path_that_gives_nothing_is_an_error(tmp_path, monkeypatch, path, words):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(PisteError, match=words):
        rows(path, "app_id")


@pytest.mark.usefixtures("_block_sizes")
@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (line(130), "the line has 130 fields"),
        (b"junk", "the line has no tabs"),
        (line().replace(b"\t", b"\xff\t", 1), "the line is not UTF-8"),
        (line(event_id=""), "field event_id: a value is required"),
        (line(txn_id="seven"), "field txn_id: 'seven' is not a valid int"),
        (line(contexts=BLOG_POST[:-3]), "field contexts: .* is not self-describing JSON"),
        (line(contexts="[" * 9000), "field contexts: .* is not self-describing JSON"),
        (
            line(contexts=BLOG_POST.replace("1415358089861", "1.5")),
            r"field contexts: '1.5' at context\[\*\].data.navigationStart is not a valid long",
        ),
        (HEADER.replace(b"app_id\tplatform", b"platform\tapp_id"), "field collector_tstamp"),
    ],
    ids=range(9),
)
def test_a_damaged_line_stops_the_run_or_is_set_aside(archive, tmp_path, damaged, cause):
    archive.write(*LINES[:10], name="a")
    archive.write(HEADER, b"", *LINES[10:30], damaged, *LINES[30:], name="b")
    select = "app_id, txn_id, context[*].data.navigationStart long"

    with pytest.raises(PisteError, match=f"/b, line 23: {cause}.*--bad-rows"):
        rows(archive.folder, select)
    assert len(rows(archive.folder, select, limit=30)) == 30
    found = rows(archive.folder, select, bad_rows=tmp_path / "bad")

    assert found == [(app, None, [1415358089861]) for (app,) in APPS]
    (bad,) = bad_rows(tmp_path / "bad")
    assert bad["payload"] == damaged.decode(errors="backslashreplace")
    assert (bad["failure"]["file"], bad["failure"]["line"]) == (str(archive.folder / "b"), 23)


def test_a_very_long_line_reads(archive):
    title = "long" * 500_000

    assert rows(archive.write(line(), line(page_title=title)), "page_title") == [(None,), (title,)]


def test_lines_keep_their_numbers_among_very_many_short_ones(archive, tmp_path):
    file = archive.write(*[b"  "] * 30_000, LINES[0], b"junk")

    assert max(len(block.data) for block in blocks.read([file])) < 40_000
    assert rows(file, "app_id", bad_rows=tmp_path / "bad") == APPS[:1]
    assert [bad["failure"]["line"] for bad in bad_rows(tmp_path / "bad")] == [30_002]


def test_only_selected_fields_are_parsed(archive):
    assert archive.value("app_id", app_id="a", txn_id="seven", contexts="{") == "a"


@pytest.mark.parametrize("name", COMPRESSORS)
def test_a_cut_file_is_never_taken_for_whole(archive, name):
    whole = COMPRESSORS[name](PLAIN)

    for length in (len(whole) // 2, len(whole) - 1):
        with pytest.raises(PisteError, match="the file is cut short"):
            rows(archive.save(whole[:length]), "app_id")
    with pytest.raises(PisteError, match="corrupt"):
        rows(archive.save(whole + b"something else that follows the end"), "app_id")


@pytest.mark.usefixtures("_block_sizes")
def test_the_whole_lines_of_a_cut_file_are_kept(archive, tmp_path):
    packer = zlib.compressobj(wbits=31)
    cut = packer.compress(joined(*LINES[:30]) + LINES[30][:50]) + packer.flush(zlib.Z_SYNC_FLUSH)
    archive.save(cut, "a")
    archive.write(*LINES[30:], name="b")

    assert rows(archive.folder, "app_id", bad_rows=tmp_path / "bad") == APPS
    (bad,) = bad_rows(tmp_path / "bad")
    assert (bad["failure"]["line"], bad["payload"]) == (31, LINES[30][:50].decode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN + line(125), "line 41: the file is cut short"),
        (PLAIN.decode().encode("utf-16"), "save it as UTF-8"),
        (b"PK\x03\x04", "zip archive"),
        (PLAIN.replace(b"\n", b"\r"), "bare carriage return"),
        (joined(HEADER, line(derived_contexts='"{""schema"":""x""}"')), "quoted like CSV"),
        (gzip.compress(bytes(blocks.MAX_LINE_BYTES + 1), 1), "no line break"),
    ],
    ids=range(6),
)
def test_what_cannot_be_read_is_named(archive, content, cause):
    with pytest.raises(PisteError, match=cause):
        rows(archive.save(content), "app_id")


TEXTS = st.text('a"\\\r\0é\t', max_size=3)
SOME_LINES = st.builds(line, st.sampled_from([131, 131, 125]), app_id=TEXTS, event_name=TEXTS)


@given(st.lists(SOME_LINES | st.sampled_from([b"", b"\xff" + line()]), min_size=1, max_size=3))
def test_both_ways_of_splitting_agree(lines):
    names = ["app_id", "event_name"]
    quick, plain = Lines.of_block(joined(*lines), names), Lines(lines)

    assert (quick.positions, quick.damaged.keys()) == (plain.positions, plain.damaged.keys())
    assert [quick.text(name) for name in names] == [plain.text(name) for name in names]


@pytest.mark.parametrize("pattern", ["*/part-0", "**", "**/part-*"])
def test_a_glob_does_not_reach_into_a_marker_folder(archive, pattern):
    archive.write(line(app_id="done"), name="_named/run=1/part-0")
    archive.write(line(app_id="attempt"), name="_named/_temporary/part-0")

    assert rows(archive.folder / "_named" / pattern, "app_id") == [("done",)]


@pytest.mark.parametrize(
    ("field", "text"), [("txn_id", "0xFFFFFFFF"), ("txn_id", "0X10"), ("tr_total", "1_0")]
)
def test_a_number_in_a_programming_languages_spelling_is_damage(archive, field, text):
    with pytest.raises(PisteError, match=f"line 2: field {field}: '{text}' is not a valid"):
        rows(archive.write(line(**{field: "10"}), line(**{field: text})), field)


@pytest.mark.parametrize("lost", [":13", ":12:13", " 11:12:13"])
def test_a_file_cut_in_its_last_field_does_not_give_an_earlier_time(archive, lost):
    with pytest.raises(PisteError, match="line 40: the file is cut short"):
        rows(archive.save(PLAIN[: -len(lost) - 1]), "app_id")


def test_small_files_are_parsed_together_and_keep_their_line_numbers(archive, tmp_path):
    for number, text in enumerate(LINES):
        archive.write(*[b""] * (number % 3), text, *[b"junk"] * (number % 2), name=f"{number:02}")
    archive.save(gzip.compress(joined(b"", b"", b""))[:-1], "35-cut")

    assert len(list(blocks.gather(blocks.read(files.find(archive.folder))))) < 10
    assert rows(archive.folder, "app_id", bad_rows=tmp_path / "bad") == APPS
    found = [(bad["failure"]["file"], bad["failure"]["line"]) for bad in bad_rows(tmp_path / "bad")]
    expected = [(f"{number:02}", number % 3 + 2) for number in range(1, 40, 2)] + [("35-cut", 4)]
    assert found == [(str(archive.folder / name), line) for name, line in sorted(expected)]


def test_damage_met_by_another_library_has_no_traceback(archive):
    events = piste.extract(archive.write(LINES[0], b"junk"), "app_id")

    with pytest.raises(duckdb.Error, match="line 2: the line has no tabs") as raised:
        events.sql("FROM events").fetchall()
    assert "Traceback" not in str(raised.value)
