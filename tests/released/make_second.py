"""Like `make.py`, for what the second release added. Run it in the same way."""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from make import SCHEMA, SETTINGS, anonymous, send, suspend

from piste.lake.upkeep import upkeep
from piste.runtime.privacy import Person, erase
from piste.runtime.recovery import Choice, replay
from support.people import mask
from support.pipeline import Pipeline
from support.schemas import publish


def mend(event):
    event.self_describing["data"]["button"] = "mended"


def fill(root):
    """Masked, in a lake outside the data folder.

    Events 0 to 8 are in one merged file, but for 3, who is erased. Failure 100 is replayed, 101 is
    open and sealed, and event 9 waits for enrich.
    """
    data, enrichments = root / "data", root / "enrichments"
    enrichments.mkdir()
    mask(enrichments)
    publish(root / "registry", f"iglu:{SCHEMA}", {"button": {"type": "string"}})
    (root / "settings").write_text(SETTINGS)
    options = ("--config", root / "settings", "--lake", root / "lake")
    options += ("--enrichments", enrichments, "--schemas", root / "registry")
    with Pipeline(data, *options) as pipeline:
        for number in range(9):
            send(pipeline, number)
            pipeline.wait_for_rows(number + 1)
        send(pipeline, 100, button=1)
        send(pipeline, 101, button=1)
        pipeline.wait_for_rows(2, "failures")
        upkeep(data)
        assert replay(data, Choice(ids=f"00000000-0000-4000-8000-{100:012}"), fix=mend).landed == 1
        assert erase(Person("3"), data).rows["events"] == 1
        suspend(sorted(pipeline.stages(), key=lambda stage: stage.pid)[1], data)
        send(pipeline, 9)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
        fill(root := Path(scratch))
        (root / "data.log").unlink()
        for note in root.rglob("*.json"):
            note.write_text(note.read_text().replace(scratch, "/ROOT"))
        archive.add(root, ".", filter=anonymous)
