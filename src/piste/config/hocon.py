"""HOCON, with the results of the JVM's parser.

Not pyhocon: where a substitution names a key that is itself overridden, it keeps the wrong value.
"""

import os
import re
from pathlib import Path
from typing import Any

from piste.config.files import Fraction, read_json, read_text
from piste.config.syntax import Join, Key, Parser, Reference, Tree, merged
from piste.errors import PisteError

# A substitution, a comment, or a comma after the last item.
_BEYOND_JSON = re.compile(r"\$\{|(^|[\s,{[])(//|#)|,\s*[}\]]")
_UNSET = object()


def read_document(path: Path) -> Any:
    """A resolver or an enrichment: HOCON, or JSON, which Snowplow reads as HOCON too."""
    if path.suffix.lower() in (".hocon", ".conf"):
        return read_hocon(path)
    try:
        return read_json(path, Fraction)
    except PisteError:
        if not _BEYOND_JSON.search(read_text(path)):
            raise
    return read_hocon(path)


def read_hocon(path: Path) -> dict[str, Any]:
    return parse_hocon(read_text(path), path, path.parent)


def parse_hocon(text: str, source: object, folder: Path) -> dict[str, Any]:
    """`folder` is where included files are looked for."""
    try:
        tree = Parser(text, source, folder).document()
        return dict(_Resolver(tree).whole([tree]))
    except RecursionError:
        raise PisteError(f"{source} nests too deep, or contains itself. Correct it.") from None
    except (OSError, ValueError) as error:
        raise PisteError(f"{source}: not a usable HOCON object ({error}).") from error


class _Resolver:
    """Works a level at a time, so that a block can refer to its own keys."""

    def __init__(self, root: Tree) -> None:
        self._root = root
        self._under_way: set[int] = set()

    def whole(self, values: list[Any]) -> Any:
        """What a key with these values comes to."""
        value = self._top(values)
        if isinstance(value, dict):
            return {key: it for key in value if (it := self.whole(value[key])) is not _UNSET}
        if isinstance(value, list):
            return [it for item in value if (it := self.whole([item])) is not _UNSET]
        return value

    def _top(self, values: list[Any]) -> Any:
        """The last value that is set. A block is merged with the blocks just before it."""
        # A value that refers to its own key sees only the earlier ones.
        end = next((at for at, it in enumerate(values) if id(it) in self._under_way), None)
        trees: list[Tree] = []
        for value in map(self._substituted, reversed(values[:end])):
            if isinstance(value, dict):
                trees.insert(0, value)
            elif value is not _UNSET:
                return merged(trees) if trees else value
        return merged(trees) if trees else _UNSET

    def _substituted(self, value: Any) -> Any:
        if not isinstance(value, Reference | Join):
            return value
        self._under_way.add(id(value))
        result = self._joined(value) if isinstance(value, Join) else self._referred(value)
        self._under_way.discard(id(value))
        return result

    def _referred(self, reference: Reference) -> Any:
        for key in dict.fromkeys((reference.within + reference.key, reference.key)):
            if (value := self._at(key)) is not _UNSET:
                return value
        name = ".".join(reference.key)
        if name not in os.environ and not reference.optional:
            raise PisteError(
                f"{reference.place}: ${{{name}}} is not set. Set that key or environment variable."
            )
        return os.environ.get(name, _UNSET)

    def _at(self, key: Key) -> Any:
        value: Any = self._root
        for name in key:
            value = self._top(value.get(name, [])) if isinstance(value, dict) else _UNSET
        return value

    def _joined(self, join: Join) -> Any:
        parts = [it for it in map(self._substituted, join.parts) if it is not _UNSET]
        if len(parts) < 2:
            return parts[0] if parts else _UNSET
        if not any(isinstance(it, dict | list) for it in parts):
            return "".join(map(_as_text, parts))
        parts = [it for it in parts if not (isinstance(it, str) and it.isspace())]
        if all(isinstance(it, dict) for it in parts):
            return merged(parts)
        if all(isinstance(it, list) for it in parts):
            return [item for it in parts for item in it]
        raise PisteError(f"{join.place}: a list or a block joins only its like. Check the commas.")


def _as_text(value: object) -> str:
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)
