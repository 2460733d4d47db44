import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """The code blocks of one language in a page of the docs."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )


def shell(script, folder, programs, collector=""):
    """Run a block as a user would, with `piste` from `programs` and the collector's real URL."""
    script = script.replace("http://127.0.0.1:8080", collector).replace(".venv/bin/", "")
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": "*",
    }
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
