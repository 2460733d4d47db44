"""Reads archives of enriched TSV. Call it: `piste.extract(paths, select)` gives an `Extraction`."""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Importing a package binds its name in `piste`, which would replace a function there."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        from piste.extract.extraction import extract

        return extract(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage
