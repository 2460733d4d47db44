"""The registry's answers. Their wording is Iglu Server's, because scripts match on it."""

from typing import Any, NamedTuple

from piste.model import jsontext


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


class RefusedError(Exception):
    def __init__(self, status: int, text: str, /, **more: Any) -> None:
        super().__init__(text)
        self.reply = message(status, text, **more)


def json_reply(value: Any, status: int = 200) -> Reply:
    return Reply(status, jsontext.encode(value))


def message(status: int, text: str, /, **more: Any) -> Reply:
    return json_reply({"message": text, **more}, status)
