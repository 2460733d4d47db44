"""The log of records between two stages."""

from piste.streams.protocol import Batch, Progress, Stream

__all__ = ["Batch", "Progress", "Stream"]
