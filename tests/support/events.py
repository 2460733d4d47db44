import json
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from piste.model import payload as thrift
from piste.model.event import FIELDS, Event
from piste.model.payload import Payload
from support.schemas import uri

COLLECTED_AT = 1_710_072_000_000
TP2 = "/com.snowplowanalytics.snowplow/tp2"


def tsv(**fields):
    return "\t".join(msgspec.structs.astuple(Event(**fields))).encode()


def record(**fields):
    usual = {
        "timestamp": COLLECTED_AT,
        "collector": "test",
        "path": "/i",
        "ip_address": "192.0.2.1",
    }
    return thrift.encode(Payload(**usual | fields, schema=thrift.SCHEMA))


def get(**parameters):
    return record(querystring=urlencode({"e": "pv"} | parameters))


def batch_body(*events):
    data = [{"e": "pv", "p": "web", "tv": "js-4"} | event for event in events]
    schema = uri("payload_data", "1-0-4", "com.snowplowanalytics.snowplow")
    return json.dumps({"schema": schema, "data": data}).encode()


def post(*events):
    return record(path=TP2, body=batch_body(*events), content_type="application/json")


def outcomes(enricher, *records):
    """The good events, by field name, and the bad rows."""
    good, bad = [], []
    for is_good, line in enricher.enrich(records):
        if is_good:
            good.append(dict(zip(FIELDS, line.decode().split("\t"), strict=True)))
        else:
            bad.append(json.loads(line))
    return good, bad


def failure_type(bad_row):
    return Path(bad_row["schema"]).parts[1]
