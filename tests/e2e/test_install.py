"""Piste as a user installs it, running the README's example far from this checkout."""

import subprocess
import sys
import sysconfig
import venv

import pytest

from support.docs import ROOT, blocks, shell
from support.pipeline import ANY_PORTS, Pipeline


def wheel(folder):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_readmes_example(source, tmp_path):
    venv.create(home := tmp_path / "venv")
    programs, (packages,) = home / "bin", home.glob("lib/*/site-packages")
    # The dependencies are borrowed, so that no index is needed. Piste itself is not among them.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([programs / "python", "-m", "pip", *install, source(tmp_path)], check=True)
    assert shell("python -c 'import piste; print(piste.__file__)'", tmp_path, programs).startswith(
        str(home)
    )
    assert (packages / "piste/py.typed").exists()

    send, show = (
        block for block in blocks("README.md", "sh") if block.startswith(("curl", ".venv"))
    )
    data = tmp_path / "piste-data"
    with Pipeline(data, command=[programs / "piste", "up", "--data", data, *ANY_PORTS]) as pipeline:
        shell(send, tmp_path, programs, pipeline.collector)
        pipeline.wait_for_rows(1)
        shown = shell(show, tmp_path, programs)

    assert shown.split() == blocks("README.md", "text")[0].split()
