"""HOCON text to a tree in which nothing is merged or substituted yet."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from piste.config.files import WRONG_QUOTES, Fraction, cure, read_text
from piste.errors import PisteError

log = logging.getLogger(__name__)

Key = tuple[str, ...]
Tree = dict[str, list[Any]]
"""Each key with all the values that it was given, the earliest first."""

_SPACE = r"(?:[^\S\n]|\ufeff)*"
_GAP = r"(?:[\s\ufeff]|(?:#|//).*)*"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_ESCAPES = r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+'
_KEY_PART = rf"{_STRING}|[\w/-]+| +(?=[\w/-])"
_PLAIN = r'[^\s\ufeff$"{}\[\]=,+#`^?!@*&\\]'
# Unlike on the JVM, a colon needs no quotes, nor does a URL.
_UNQUOTED = rf"[\d.-]+[eE]\+\d+|[\w.:-]*://{_PLAIN}*|(?:(?!//){_PLAIN})+"
_END_OF_VALUE = rf"(?={_SPACE}(?:\Z|[,}}\]#\n]|//))"
_MISQUOTED = rf"(?=[{WRONG_QUOTES}].*?[{WRONG_QUOTES}]{_END_OF_VALUE})"
_BARE_HOSTS = r"(?=[\w.:/-]+:\d+, *[\w.:/-]+:\d)"
_WORDS = {"true": True, "false": False, "null": None}
_ADVICE = {
    r"\$|:-": "Write a variable as ${NAME}, with no default, and text with a $ in double quotes.",
    r"[=+`^?!@*&\\]": "Give each key a value, in double quotes if it has a sign such as @, ? or =.",
    "": "Check its braces and quotes.",
}


@dataclass(eq=False)
class Reference:
    """`${key}`, or `${?key}` if optional."""

    key: Key
    optional: bool
    within: Key
    """The block into which its file was included."""
    place: str


@dataclass(eq=False)
class Join:
    """Values side by side, and the spaces between them."""

    parts: list[Any]
    place: str


class Parser:
    def __init__(self, text: str, source: object, folder: Path, within: Key = ()) -> None:
        self._text, self._source, self._folder, self._within = text, source, folder, within
        self._at = 0

    def document(self) -> Tree:
        self._take(_GAP)
        tree = self._tree(self._within, r"\}" if self._take(r"\{") else r"\Z")
        self._take(_GAP)
        self._need(r"\Z")
        return tree

    def _tree(self, block: Key, end: str) -> Tree:
        entries = []
        while self._has_item(end):
            is_include = self._take(r'include\s*(?="|\w+\()')
            entries.append(self._include(block) if is_include else self._entry(block))
            self._need(_END_OF_VALUE)
        return merged(entries)

    def _has_item(self, end: str) -> bool:
        self._take(rf"{_GAP}(?:,{_GAP})*")
        return not self._take(end)

    def _entry(self, block: Key) -> Tree:
        key = self._key()
        self._take(_GAP)
        operator = self._need(r"\+=|[=:]|(?=\{)")
        self._take(_GAP)
        if self._take(_BARE_HOSTS):  # The second would be read as a key, and its port as the value.
            raise PisteError(f"{self._place}: a comma ends the value. Put it all in double quotes.")
        value = self._value(block + key)
        if operator == "+=":
            value = Join([Reference(block + key, True, (), self._place), [value]], self._place)
        for name in reversed(key[1:]):
            value = {name: [value]}
        return {key[0]: [value]}

    def _key(self) -> Key:
        parts = re.findall(_KEY_PART, self._need(f"(?:{_KEY_PART})+"))
        name = "".join(_unescaped(part) if part[0] == '"' else part for part in parts)
        return (name, *self._key()) if self._take(r"\.") else (name,)

    def _value(self, key: Key) -> Any:
        if self._take(_MISQUOTED):  # The quotes would become part of it.
            raise self._fault()
        if word := self._take(f"(?>{_UNQUOTED}){_END_OF_VALUE}"):
            return _typed(word[0])
        parts = [self._part(key)]
        while not self._take(_END_OF_VALUE):
            parts += filter(None, [self._need(_SPACE)])
            parts.append(self._part(key))
        return parts[0] if len(parts) == 1 else Join(parts, self._place)

    def _part(self, key: Key) -> Any:
        if self._take(r"\{"):
            return self._tree(key, r"\}")
        if self._take(r"\["):
            items = []
            while self._has_item(r"\]"):
                items.append(self._value(key))
            return items
        if found := self._take(r"\$\{(\??) *"):
            reference = Reference(self._key(), bool(found[1]), self._within, self._place)
            self._need(r" *\}")
            return reference
        if found := self._take(r'(?s)"""(.*?"*)"""'):
            return found[1]
        return _unescaped(found[0]) if (found := self._take(_STRING)) else self._need(_UNQUOTED)

    def _include(self, block: Key) -> Tree:
        required = self._take(r"required\(\s*")
        kind = self._take(r"(file|classpath|url)\(\s*")
        name = _unescaped(self._need(_STRING))
        self._need(r"\s*\)" * (bool(required) + bool(kind)))
        if "://" in name or "*" in name:
            raise PisteError(f"{self._place}: only a file can be included. Give its path.")
        endings = [""] if (self._folder / name).is_file() else [".conf", ".json"]
        for file in (self._folder / (name + ending) for ending in endings):
            if file.is_file():
                return Parser(read_text(file), file, file.parent, block).document()
        if required:
            raise PisteError(f"{self._place}: {self._folder / name} is missing. Check the path.")
        log.warning("%s: %s is missing, and left out.", self._place, self._folder / name)
        return {}

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found

    def _need(self, pattern: str) -> str:
        if not (found := self._take(pattern)):
            raise self._fault()
        return found[0]

    @property
    def _place(self) -> str:
        line = self._text.count("\n", 0, self._at) + 1
        return f"{self._source}, line {line}"

    def _fault(self) -> PisteError:
        rest = self._text[self._at :]
        advice = next(text for start, text in _ADVICE.items() if re.match(start, rest))
        return PisteError(f"{self._place}: not valid HOCON. {cure(rest, advice)}")


def merged(trees: list[Tree]) -> Tree:
    whole: Tree = {}
    for tree in trees:
        for name, values in tree.items():
            whole.setdefault(name, []).extend(values)
    return whole


def _unescaped(quoted: str) -> str:
    r"""A backslash that begins no escape stays, as in "C:\users"."""
    return re.sub(_ESCAPES, lambda found: json.loads(f'"{found[0]}"'), quoted[1:-1])


def _typed(word: str) -> Any:
    """A number keeps its spelling, since only the setting knows whether `007` is text."""
    if re.fullmatch(r"0|-?[1-9][0-9]*", word):
        return int(word)
    if not word.lstrip("-").isdigit() and re.fullmatch(r"-?\d*\.?\d+([eE][+-]?\d+)?", word):
        return Fraction(word)
    return _WORDS.get(word, word)
