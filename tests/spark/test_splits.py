import gzip
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from piste.errors import PisteError
from piste.extract import blocks, splits
from piste.storage import Folder

# Some would pass for the start of a compressed file, or of UTF-16.
LINES = st.sampled_from([b"", b"a", b"BZh91AY&SY\tb", b"\xff\xfe", b"\xef\xbb\xbfc\r", b"d" * 90])


def lines_of(found):
    return [line for block in found for line in block.lines]


@given(st.lists(LINES, max_size=20), st.booleans(), st.integers(1, 120))
def test_ranges_hold_each_line_once(tmp_path_factory, lines, ends, size):
    file = tmp_path_factory.getbasetemp() / "ranges.tsv"
    file.write_bytes(b"\n".join([b"first", *lines]) + b"\n" * ends)
    found = []
    for (split,) in splits.divide([file], size):
        if own := lines_of(split.blocks()):
            assert split.lines_before() == len(found)
        found += own
    assert found == lines_of(blocks.read([file]))


def test_a_range_of_several_blocks_and_long_lines(tmp_path):
    lines = [bytes([65 + n % 26]) * (n * 7919 % 200_000) for n in range(1, 200)]
    (file := tmp_path / "long.tsv").write_bytes(b"\n".join(lines) + b"\n")
    shares = splits.divide([file], 11 << 20)
    assert len(shares) == 2
    assert [line for (split,) in shares for line in lines_of(split.blocks())] == lines


def test_small_files_are_grouped_and_compressed_ones_stay_whole(tmp_path):
    contents = [b"a\n", b"b\n", gzip.compress(bytes(3 << 20), 0), b"c\n" * (1 << 20), b""]
    paths = [tmp_path / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    shares = splits.divide(paths, 1 << 20)
    names = ["".join(split.file.name for split in share) for share in shares]
    assert names == ["01", "2", "3", "3", "4"]


def test_a_pipe_is_refused():
    with pytest.raises(PisteError, match="is a pipe"):
        splits.divide([Path("-")], 1)


def test_a_folder_travels_without_the_environments_keys(s3, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "a-made-up-token")
    sent = pickle.dumps(Folder(s3) / "events")
    assert b"a-made-up-token" not in sent
    assert pickle.loads(sent).shown == f"{s3}/events"


@pytest.mark.parametrize(("sizes", "tasks"), [([1], 1), ([789], 8), ([40], 4), ([1] * 100, 4)])
def test_each_of_four_cores_gets_as_many_tasks(tmp_path, sizes, tasks):
    sources = [tmp_path / str(number) for number in range(len(sizes))]
    for source, megabytes in zip(sources, sizes, strict=True):
        with source.open("wb") as file:
            file.truncate(megabytes * 10**6)

    assert len(splits.divide(sources, splits.even_size(sources, 4))) == tasks
