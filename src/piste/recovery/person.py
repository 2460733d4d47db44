"""Who is to be erased: the ids given, and the devices that go with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from piste.collector.cookie_settings import BounceSettings
from piste.errors import PisteError
from piste.lake import sql
from piste.lake.location import Lake
from piste.lake.privacy.erasures import Forms, Id
from piste.lake.table_view import create_view
from piste.model.event import clean

_HALVES = re.compile(r"(\d{1,20})[-:_](\d{1,20})")
_CLOUD_ID = re.compile(r"(\d{19})(\d{19})")
_NOBODY = re.compile(r"[0-]+")
_FALLBACK = BounceSettings().fallback_network_user_id


@dataclass(frozen=True)
class Person:
    """Each is one id or several. An id may be given as it was sent, or as its pseudonym."""

    user_id: str | Sequence[str] = ()
    domain_userid: str | Sequence[str] = ()
    network_userid: str | Sequence[str] = ()
    adobe_visitor_id: str | Sequence[str] = ()
    """`visid_high` and `visid_low` joined by a hyphen, or the 38 digits of `mcvisid`."""

    def ids(self) -> set[tuple[Id, str]]:
        ids = {(kind, value) for kind in Id for value in _each(getattr(self, kind))}
        ids |= {found for value in _each(self.adobe_visitor_id) for found in _adobe(value)}
        if not ids:
            raise PisteError(
                "Name who is to be erased, with --user-id, --domain-userid, --network-userid "
                "or --adobe-visitor-id."
            )
        return ids


@dataclass(frozen=True)
class Devices:
    """The domain and network ids with which a user id was seen."""

    own: frozenset[tuple[Id, str]] = frozenset()
    shared: int = 0
    """How many others, on which another user id was seen too."""
    anonymous_events: int = 0
    """The events with no user id on the `own` ones."""


class SharedIds:
    """The ids that stand for many people."""

    def __init__(self, forms: Forms, fallback: str | None) -> None:
        ids = ("00000000-0000-0000-0000-000000000000", _FALLBACK, fallback or _FALLBACK)
        self._ids = {form.lower() for kind in Id for one in ids for form in forms(kind, one)}

    def holds(self, kind: Id, value: str) -> bool:
        is_zero = kind is not Id.USER and _NOBODY.fullmatch(value) is not None
        return is_zero or value.lower() in self._ids


def devices_of(lake: Lake, users: set[str], shared: SharedIds) -> Devices:
    if not users or not {"events", "failures"} <= {*lake.names()}:
        return Devices()
    listed = f"({', '.join(map(sql.text, users))})"
    own, others, tests = set(), 0, []
    with sql.open_duckdb() as connection:
        connection.execute("SET enable_progress_bar = false; SET temp_directory = ''")
        create_view(connection, lake.table("events"))
        create_view(connection, lake.table("failures"))
        for kind in (Id.DOMAIN, Id.NETWORK):
            # Someone whose events have all failed has used the device too.
            seen = connection.sql(
                f"""WITH visits AS NOT MATERIALIZED (
                    SELECT {kind}, user_id FROM events
                    UNION ALL SELECT {kind}, user_id FROM failures
                )
                SELECT {kind}, bool_and(user_id IN {listed}) FROM visits
                WHERE {kind} IN (SELECT {kind} FROM visits WHERE user_id IN {listed}) GROUP BY 1"""
            ).fetchall()
            mine = [value for value, alone in seen if alone and not shared.holds(kind, value)]
            own |= {(kind, value) for value in mine}
            others += len(seen) - len(mine)
            tests += [f"{kind} IN ({', '.join(map(sql.text, mine))})"] if mine else []
        query = f"SELECT count(*) FROM events WHERE user_id IS NULL AND ({' OR '.join(tests)})"
        anonymous = connection.sql(query).fetchall()[0][0] if tests else 0
    return Devices(frozenset(own), others, anonymous)


def _each(given: str | Sequence[str]) -> Iterator[str]:
    for value in [given] if isinstance(given, str) else given:
        if not value.strip():
            raise PisteError("An id is empty. Give the whole id.")
        yield clean(value)
        yield clean(value.removeprefix("\ufeff").strip())  # As from a list that Windows saved.


def _adobe(value: str) -> Iterator[tuple[Id, str]]:
    """An Experience Cloud id is the two halves of a visitor id, each padded with zeros."""
    if not (match := _HALVES.fullmatch(value.strip()) or _CLOUD_ID.fullmatch(value.strip())):
        raise PisteError(
            "An Adobe visitor id is visid_high and visid_low joined by a hyphen, or the 38 digits "
            "of mcvisid. For cust_visid, use --user-id."
        )
    high, low = map(int, match.groups())
    yield Id.DOMAIN, f"{high}-{low}"
    yield Id.DOMAIN, "-".join(match.groups())
    yield Id.NETWORK, f"{high:019}{low:019}"
