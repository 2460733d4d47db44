"""Folders anywhere: a local path, or an s3, gs, abfss or sftp URL."""

from piste.storage.folder import Entry, Folder

__all__ = ["Entry", "Folder"]
