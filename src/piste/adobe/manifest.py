"""The manifest that Adobe writes once a delivery is complete."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from piste.errors import PisteError


class Listed(NamedTuple):
    name: str
    is_data: bool
    md5: str
    size: int
    records: int | None

    def check(self, path: Path) -> None:
        if (size := path.stat().st_size) != self.size:
            raise mismatch(f"its size is {size} bytes", self.size)
        with path.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if md5 != self.md5:
            raise mismatch(f"its MD5 is {md5}", self.md5)


class Manifest(NamedTuple):
    files: dict[str, Listed]
    records: int


def mismatch(found: str, listed: object) -> PisteError:
    return PisteError(f"{found}, and the manifest says {listed}. Have the delivery sent again.")


def parse(text: str) -> Manifest:
    blocks: list[dict[str, str]] = [{}]
    for line in text.splitlines():
        key, _, value = map(str.strip, line.partition(":"))
        key = key.title().replace("Md5", "MD5")
        if key in ("Data-File", "Lookup-File"):
            blocks.append({})
        blocks[-1][key] = value
    try:
        files = [
            Listed(
                block.get("Data-File") or block["Lookup-File"],
                "Data-File" in block,
                block["MD5-Digest"].lower(),
                int(block["File-Size"]),
                int(block["Record-Count"]) if "Record-Count" in block else None,
            )
            for block in blocks[1:]
        ]
        if len(files) != int(blocks[0]["Data-Files"]) + int(blocks[0]["Lookup-Files"]):
            raise ValueError("it does not list as many files as it announces")
        return Manifest({file.name: file for file in files}, int(blocks[0]["Total-Records"]))
    except (KeyError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PisteError(f"this is not a whole manifest: {cause}. Have it sent again.") from error
