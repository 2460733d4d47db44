"""Piste: an open behavioural data pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING

from piste.version import __version__

if TYPE_CHECKING:
    from piste.extract.extraction import extract as extract
    from piste.lake.query import connect

__all__ = ["__version__", "connect", "extract"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that the collector and `--help` never load Arrow or DuckDB.
    if name == "connect":
        from piste.lake.query import connect

        return connect
    if name == "extract":
        return import_module("piste.extract")
    raise AttributeError(f"module 'piste' has no attribute {name!r}")
