"""Reads users' HOCON and JSON files into settings models."""

from piste.config.files import Document, Fraction, from_base64, read_json, read_text
from piste.config.hocon import parse_hocon, read_document, read_hocon
from piste.config.models import Duration, OneOf, Settings, Url, model_in, parse, take

__all__ = [
    "Document",
    "Duration",
    "Fraction",
    "OneOf",
    "Settings",
    "Url",
    "from_base64",
    "model_in",
    "parse",
    "parse_hocon",
    "read_document",
    "read_hocon",
    "read_json",
    "read_text",
    "take",
]
