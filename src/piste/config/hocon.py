"""pyhocon, mended where it reads a file otherwise than the JVM's parser does.

It builds its grammar anew for each file, from the names that are replaced here.
"""

import json
import re
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pyhocon import ConfigFactory, config_parser
from pyhocon.config_tree import ConfigList, ConfigQuotedString, ConfigValues
from pyparsing import FollowedBy, Keyword, ParseFatalException, ParserElement, Regex

from piste.config.files import WRONG_QUOTES, Fraction

_END_OF_VALUE = r"[ \t]*($|[,}\]#\r\n]|//)"
_NUMBER = r"[+-]?\d*\.?\d+([eE][+-]?\d+)?"
_STRING_OR_ODD_SPACE = re.compile(r'(?s)""".*?"""|"(?:[^"\\\n]|\\.)*"|([^\S\t\r\n]|\ufeff)')
_KEY_WITH_QUOTES = r'(?:[\w.-]*"(?:[^"\\\n]|\\.)*")+[\w.-]*'

_parse_string = ConfigFactory.parse_string
_substitute = config_parser.ConfigParser._do_substitute
_make_tree = config_parser.ConfigTreeParser.postParse
_make_string = ConfigQuotedString.__init__


def parse(text: str, folder: str) -> dict[str, Any]:
    tree = ConfigFactory.parse_string(text, basedir=folder)
    return dict(_without_gaps(tree.as_plain_ordered_dict())) if tree else {}


def _without_gaps(value: Any) -> Any:
    """An unset `${?NAME}` in a list leaves nothing."""
    if isinstance(value, list):
        return [_without_gaps(item) for item in value if item is not None]
    if isinstance(value, dict):
        return {key: _without_gaps(inner) for key, inner in value.items()}
    return value


def _parse_with_any_space(text: str, *arguments: Any, **options: Any) -> Any:
    """A no-break space or an included file's byte-order mark is a space."""
    plain = _STRING_OR_ODD_SPACE.sub(lambda found: " " if found[1] else found[0], text)
    return _parse_string(plain, *arguments, **options)


def _unquoted_values() -> ParserElement:
    """Each keeps its spelling, since only the setting knows whether `007` or `10m` is text."""
    alone = Regex(f"{_NUMBER}(?={_END_OF_VALUE})").set_parse_action(lambda found: _number(found[0]))
    before_substitution = Regex(rf"{_NUMBER}[ \t]*(?=\$)")
    misquoted = Regex(f"[{WRONG_QUOTES}][^\n]*?[{WRONG_QUOTES}](?={_END_OF_VALUE})")
    return alone | before_substitution | misquoted.set_parse_action(_refuse_whole_value)


def _number(text: str) -> object:
    if not text.lstrip("+-").isdigit():
        return Fraction(text)
    return int(text) if str(int(text)) == text else text


def _refuse_whole_value(text: str, place: int, _: object) -> None:
    """The quotes would become part of it."""
    if text[:place].rstrip().endswith(("=", ":", "[", ",")):
        raise ParseFatalException(text, place)


def _keyword(word: str, **options: Any) -> ParserElement:
    """`null-sink` is not a null, nor is `true north` true."""
    keyword = Keyword(word, ident_chars=Keyword.DEFAULT_KEYWORD_CHARS + "-.", **options)
    if word not in ("true", "false", "null"):
        return keyword
    return keyword + FollowedBy(Regex(rf"{_END_OF_VALUE}|[ \t]*\$").leave_whitespace())


def _substitute_past_unset(substitution: Any, *arguments: Any) -> Any:
    """A value outlasts any number of unset `${?NAME}` overrides, and not only one."""
    values = substitution.parent
    while (
        isinstance(earlier := values.overridden_value, ConfigValues)
        and not earlier.has_substitution()
        and earlier.transform() is None
    ):
        values.overridden_value = earlier.overridden_value
    return _substitute(substitution, *arguments)


def _make_tree_with_appends(parser: Any, text: str, place: int, entries: Any) -> Any:
    """`+=` adds an item to the list that its block has given the key."""
    lists: dict[str, Any] = {}
    kept = []
    for entry in entries:
        if not isinstance(entry, config_parser.ConfigInclude):
            key, value = entry[0].strip(), entry[-1]
            if entry[1] == "+=" and not isinstance(value, list) and key in lists:
                lists[key][-1] = ConfigList([*lists[key][-1], value])
                continue
            lists.pop(key, None)
            if isinstance(value, list):
                lists[key] = entry
        kept.append(entry)
    return _make_tree(parser, text, place, kept)


def _make_string_as_json(string: Any, value: str, space: str, text: str, place: int) -> None:
    r"""Escapes such as `\u0026`, which Terraform writes for `&`."""
    if "\\u" in value:
        with suppress(ValueError):
            value = json.JSONDecoder().raw_decode(text, place)[0]
    _make_string(string, value, space, text, place)


ConfigFactory.parse_string = _parse_with_any_space
config_parser.get_period_expr = _unquoted_values  # The grammar tries this first for each value.
config_parser.Keyword = _keyword
# `producerConf."linger.ms"`. The grammar uses this class only for keys.
config_parser.QuotedString = lambda *_, **__: Regex(_KEY_WITH_QUOTES)
config_parser.U_KEY_FMT = SimpleNamespace(format=lambda part: '"' + part.strip('"') + '"')
config_parser.ConfigParser._do_substitute = _substitute_past_unset
config_parser.ConfigTreeParser.postParse = _make_tree_with_appends
ConfigQuotedString.__init__ = _make_string_as_json
