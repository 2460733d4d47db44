import pytest

from support.archives import Archive


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path / "it's an archive [1]")
