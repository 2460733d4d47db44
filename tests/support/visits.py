"""Seeded random visits, and what docs/views.md makes of them, worked out without SQL."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random
from uuid import UUID

from support.events import tsv
from support.schemas import contexts, entity, uri

MIDNIGHT = datetime(2018, 8, 1, tzinfo=UTC)
ANONYMOUS = str(UUID(int=0))

_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)
_SNOWPLOW, _MOBILE = "com.snowplowanalytics.snowplow", "com.snowplowanalytics.mobile"
_VIEWS = ("page_view", "screen_view")
_BOT = "Googlebot/2.1"


@dataclass(frozen=True)
class Hit:
    id: str
    name: str
    at: datetime
    session: str
    device: str | None
    view: str
    url: str | None = None
    user: str | None = None
    campaign: str | None = None
    agent: str = "Firefox"
    clock_error: timedelta = timedelta()
    late: timedelta = timedelta()
    offset: int | None = None
    foreground: int = 0
    order: str | None = None

    def line(self):
        entities, fields = [], {"domain_sessionid": self.session, "domain_userid": self.device}
        if self.name.startswith("screen") or self.device == ANONYMOUS:
            client = {"userId": self.device, "sessionId": self.session, "sessionIndex": 1}
            client |= {"previousSessionId": None, "storageMechanism": "SQLITE"}
            entities, fields = [entity(uri("client_session", "1-0-2", _SNOWPLOW), client)], {}
        screen = {"id": self.view, "name": "Basket"}
        if self.name == "screen_view":
            viewed = entity(uri("screen_view", "1-0-0", _MOBILE), screen)
            wrapped = entity(uri("unstruct_event", "1-0-0", _SNOWPLOW), viewed)
            fields["unstruct_event"] = json.dumps(wrapped)
        elif self.name == "screen_end":
            summary = {"foreground_sec": self.foreground}
            entities.append(entity(uri("screen", "1-0-0", _MOBILE), screen))
            entities.append(entity(uri("screen_summary", "1-0-0", _MOBILE), summary))
        else:
            entities.append(entity(uri("web_page", "1-0-0", _SNOWPLOW), {"id": self.view}))
        fields |= {
            "event_id": self.id,
            "event_name": self.name,
            "derived_tstamp": self.at,
            "dvce_created_tstamp": self.at + self.clock_error,
            "collector_tstamp": self.at + self.late,
            "page_url": self.url,
            "user_id": self.user,
            "mkt_campaign": self.campaign,
            "useragent": self.agent,
            "pp_yoffset_max": self.offset,
            "br_viewheight": 700,
            "doc_height": 3000,
            "tr_orderid": self.order,
            "contexts": contexts(*entities),
        }
        return tsv(**{name: _spelled(one) for name, one in fields.items() if one is not None})


def hits(seed, visits):
    random, numbers = Random(seed), count(1)

    def new_id():
        return str(UUID(int=next(numbers), version=4))

    def visit():
        device, is_phone = random.choice(devices), random.random() < 0.3
        is_phone &= device is not None
        hit = Hit(
            *("", "", MIDNIGHT + random.randint(-1, 1) * _DAY - random.randrange(200) * _SECOND),
            *(new_id(), device, ""),
            agent=_BOT if random.random() < 0.1 else "Firefox",
            clock_error=random.randint(-7200, 7200) * _SECOND,
        )
        for _ in range(random.randint(1, 4)):
            hit = replace(hit, view=new_id(), campaign=random.choice([None, "spring", "sale"]))
            if random.random() < 0.2 and device != ANONYMOUS:
                hit = replace(hit, user=random.choice(["ann", "bo", "cy", None]))
            if is_phone:
                hit = replace(hit, late=random.choice([0, 0, 1, 9, -5]) * _DAY)
                names = ["screen_view", "screen_end"][: random.randint(1, 2)]
            else:
                hit = replace(hit, url=f"https://shop.example/{random.randrange(9)}")
                names = ["page_view"] * random.choice([0, 1, 1, 1, 2])
                names += random.choices(["page_ping", "struct"], [4, 1], k=random.randrange(6))
            for name in names:
                pause = random.choice([3, 10, 10, 25] * 9 + [1.5 * 86_400, 5 * 86_400]) * _SECOND
                hit = replace(hit, at=hit.at + pause + timedelta(milliseconds=next(numbers)))
                offset = random.choice([-900, 0, 450, 5000]) if name == "page_ping" else None
                order = random.choice([None, "A1", "B2"]) if name == "struct" else None
                seconds = random.randrange(40) if name == "screen_end" else 0
                yield replace(
                    hit, id=new_id(), name=name, offset=offset, order=order, foreground=seconds
                )

    devices = [None, ANONYMOUS, *(new_id() for _ in range(visits // 3))]
    return [hit for _ in range(visits) for hit in visit()]


def page_views(made):
    logins = _logins(made)
    for start_date, its in _runs(made, _view_of, starts=lambda hit: hit.name in _VIEWS):
        first = next(hit for hit in its if hit.name in _VIEWS)
        offsets = [hit.offset for hit in its if hit.offset is not None]
        depth = min(100, max(0, round((max(offsets) + 700) / 30))) if offsets else None
        if first.agent != _BOT:
            row = {"view_id": first.view, "page_url": first.url, "scroll_depth": depth}
            yield row | _shared(start_date, its, first, logins) | {"start_tstamp": first.at}


def sessions(made):
    logins = _logins(made)
    for start_date, its in _runs(made, lambda hit: hit.session, starts=lambda _: True):
        views = [hit for hit in its if hit.name in _VIEWS]
        first, last = (views or its)[0], (views or its)[-1]
        if first.agent == _BOT or not (views or any(hit.name == "page_ping" for hit in its)):
            continue
        row = _shared(start_date, its, first, logins) | {
            "start_tstamp": its[0].at - 5 * _SECOND * (its[0].name == "page_ping"),
            "views": len({hit.view for hit in views}),
            "events": len(its),
            "orders": len({hit.order for hit in its} - {None}),
            "landing_page": first.url,
            "exit_page": last.url,
        }
        is_engaged = row["views"] >= 2 or row["engaged_seconds"] >= 20 or row["orders"] > 0
        yield row | {"is_engaged": is_engaged}


def users(made):
    by_start = sorted(sessions(made), key=lambda row: row["start_tstamp"])
    for user, rows in _grouped(by_start, lambda row: row["stitched_user_id"]).items():
        sums = ("views", "orders", "engaged_seconds")
        yield {name: sum(row[name] for row in rows) for name in sums} | {
            "stitched_user_id": user,
            "is_known": user in {hit.user for hit in made},
            "first_seen": rows[0]["start_tstamp"],
            "last_seen": max(row["end_tstamp"] for row in rows),
            "sessions": len(rows),
            "devices": len({row["device_id"] for row in rows} - {None}),
            "first_landing_page": rows[0]["landing_page"],
            "first_campaign": rows[0]["campaign"],
        }


def _shared(start_date, its, first, logins):
    device = None if first.device == ANONYMOUS else first.device
    user = next((hit.user for hit in reversed(its) if hit.user), None)
    engaged = sum(hit.foreground for hit in its)
    for pings in _grouped(its, lambda hit: hit.view if hit.name == "page_ping" else None).values():
        buckets = {(hit.at + hit.clock_error).timestamp() // 10 for hit in pings}
        engaged += 10 * (len(buckets) - 1) + 5
    return {
        "session_id": first.session,
        "start_date": start_date,
        "end_tstamp": its[-1].at,
        "engaged_seconds": engaged,
        "device_id": device,
        "user_id": user,
        "stitched_user_id": logins.get(device, device) if device else user,
        "campaign": first.campaign,
    }


def _runs(made, key, starts):
    """Each day on which an id starts afresh, and its hits within three days of that day."""
    for its in _grouped(sorted(made, key=lambda hit: hit.at), key).values():
        days = {hit.at.date() for hit in its if starts(hit)}
        for day in days:
            if not any(day - 3 * _DAY <= other < day for other in days):
                yield day, [hit for hit in its if abs(hit.at.date() - day) <= 3 * _DAY]


def _logins(made):
    as_collected = sorted(made, key=lambda hit: hit.at + hit.late)
    return {hit.device: hit.user for hit in as_collected if hit.user}


def _view_of(hit):
    return None if hit.name == "struct" else hit.view


def _grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    groups.pop(None, None)
    return groups


def _spelled(value):
    return f"{value:%F %T.%f}"[:-3] if isinstance(value, datetime) else str(value)
