"""Seeded Adobe data feeds whose values and totals are known."""

import gzip
import hashlib
import io
import random
import tarfile
import zipfile
from collections import defaultdict
from datetime import UTC, date, datetime
from decimal import Decimal

_CORE = """
    hitid_high hitid_low post_visid_high post_visid_low visit_num visit_page_num
    visit_start_time_gmt hit_time_gmt post_cust_hit_time_gmt date_time exclude_hit
    customer_perspective hit_source post_page_event post_page_event_var1 post_pagename
    page_url post_page_url post_referrer post_event_list post_product_list post_purchaseid
    duplicate_purchase browser os language geo_country user_agent ip post_evar1
"""
CORE = _CORE.split()
WIDE = [
    *CORE,
    *(f"{at}evar{n}" for at in ("", "post_") for n in range(2, 251)),
    *(f"{at}prop{n}" for at in ("", "post_") for n in range(1, 76)),
    *(f"{at}dimension{n}" for at in ("", "post_") for n in range(1, 251)),
]
TRAPS = [
    "tab\there",
    "line\nbreak",
    "ends with a backslash\\",
    'a "bare quote',
    "C:\\dir\\new",
    "carriage\rreturn",
    "caf\xe9 in ISO-8859-1",
    "naïve 日本語",
    "NULL",
    "007",
]
LOOKUPS = {
    "browser.tsv": b"1\tFirefox\n4000000000\tChrome\n",
    "operating_systems.tsv": b"7\tLinux\n",
    "languages.tsv": b"5\tBokm\xe5l\n6\tFran\xc3\xa7ais\n",
    "event.tsv": b"1\tPurchase\n2\tProduct View\n200\tCustom Event 1\n",
    "referrer_type.tsv": b"1\tInside Your Site\tinside\n",
}
LAYOUTS = ("tar.gz", "tar", "zip", "parts.tsv.gz", "parts.tsv", "parts.tsv.zip", "parts.tar.gz")
_AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{}.0"


def hits(count, day="2018-08-01", seed=1, *, wide=False, trap_every=1):
    """Keys that start with an underscore are the truth about a hit, and are not delivered."""
    rng = random.Random(seed)
    midnight = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())
    words = [f"value {rng.getrandbits(24):x}" for _ in range(500)]
    made = []
    for n in range(count):
        visitor, visit = rng.randrange(count // 5 + 1), rng.randint(1, 2)
        time = midnight + rng.randrange(86400)
        url = f"https://shop.example/p/{rng.randrange(2000)}"
        url += f"?utm_source=mail&gclid={rng.getrandbits(40)}" if n % 10 == 0 else ""
        is_link, buys = n % 7 == 3, n % 5 == 0
        hit = {
            "hitid_high": str(2**64 - 1 - seed),
            "hitid_low": str(2**63 + n),
            "post_visid_high": str(2**64 - 1 - visitor),
            "post_visid_low": str(visitor),
            "visit_num": str(visit),
            "visit_page_num": str(n + 1),
            "visit_start_time_gmt": str(midnight + visit),
            "hit_time_gmt": str(time),
            "post_cust_hit_time_gmt": str(time),
            "date_time": f"{datetime.fromtimestamp(time, UTC):%F %T}",
            "exclude_hit": "4" if n % 23 == 22 else "0",
            "customer_perspective": "1" if n % 29 == 28 else "0",
            "hit_source": {15: "5", 20: "7"}.get(n % 31, "1"),
            "post_page_event": "102" if is_link else "0",
            "post_page_event_var1": "https://partner.example/" if is_link else None,
            "post_pagename": None if is_link else f"Page {n % 50}",
            "page_url": url,
            "post_page_url": None if is_link else url,
            "post_referrer": f"https://www.google.com/search?q=skis+{n % 100}",
            "post_event_list": "200=4.5,1" if buys else "2,10,201",
            "post_product_list": "Skis;Long^, red^;^^;2;19.99;200=1;101=a^=b,;Wax;1;5,;;;;",
            "post_purchaseid": f"order-{n}" if buys else None,
            "duplicate_purchase": "1" if n % 35 == 0 and n else "0",
            "browser": "4000000000",
            "os": "7",
            "language": "5",
            "geo_country": "nor",
            "user_agent": _AGENT.format(rng.randrange(90, 130)),
            "ip": f"192.0.2.{visitor % 250}",
            "post_evar1": None if n % trap_every else TRAPS[n // trap_every % len(TRAPS)],
        }
        if wide:
            for slot in rng.sample(range(2, 42), 9):
                kind = "evar" if slot % 3 else "prop"
                hit[f"{kind}{slot}"] = hit[f"post_{kind}{slot}"] = rng.choice(words)
            hit |= {f"dimension{slot}": "0" for slot in range(1, 61)}
        hit["_countable"] = n % 23 != 22 and n % 29 != 28
        hit["_by_visitor"] = n % 31 not in (15, 20)
        hit["_order"] = buys and n % 31 != 15 and hit["duplicate_purchase"] == "0"
        made.append(hit)
    return made


def totals(made):
    """The rows of `piste adobe report`, without the suite."""
    days = defaultdict(dict)
    for hit in made:
        if hit["_countable"]:
            day = date.fromisoformat(hit["date_time"][:10])
            days[day][hit["hitid_high"], hit["hitid_low"]] = hit
    rows = []
    for day, by_id in sorted(days.items()):
        kept = by_id.values()
        visits = {(one["post_visid_low"], one["visit_num"]) for one in kept if one["_by_visitor"]}
        views = sum(one["post_page_event"] == "0" for one in kept)
        orders = sum(one["_order"] for one in kept)
        visitors = len({visitor for visitor, _ in visits})
        rows.append(
            (day, visitors, len(visits), views, orders, 3 * orders, Decimal("24.99") * orders)
        )
    return rows


def field(value):
    if not value.startswith("C:"):  # Adobe leaves some backslashes before letters as they are.
        value = value.replace("\\", "\\\\").replace("\t", "\\\t").replace("\n", "\\\n")
    return value.encode("latin-1" if "ISO-8859-1" in value else "utf-8")


def tsv(made, columns=CORE):
    places, lines = {name: place for place, name in enumerate(columns)}, []
    for hit in made:
        fields = [b""] * len(columns)
        for name, value in hit.items():
            if value and name in places:
                fields[places[name]] = field(value)
        lines.append(b"\t".join(fields) + b"\n")
    return b"".join(lines)


def pack(kind, members):
    packed = io.BytesIO()
    if kind.endswith("zip"):
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    elif kind.startswith("tar"):
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    else:
        packed.write(*members.values())
    return (
        gzip.compress(packed.getvalue(), 3, mtime=0) if kind.endswith("gz") else packed.getvalue()
    )


def deliver(
    folder,
    made,
    name="shop_2018-08-01",
    layout="tar.gz",
    *,
    columns=CORE,
    lookups=LOOKUPS,
    parts=3,
    manifest=True,
):
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"column_headers.tsv": "\t".join(columns).encode() + b"\n", **lookups}
    kind, files = layout.removeprefix("parts."), {}
    if kind == layout:  # Hits first, ahead of their header.
        files[f"{name}.{kind}"] = (
            pack(kind, {"hit_data.tsv": tsv(made, columns), **tables}),
            len(made),
        )
    else:
        packing = "zip" if kind.endswith("zip") else "tar.gz"
        files[f"{name}-lookup_data.{packing}"] = pack(packing, tables), None
        for part in range(parts):
            stem, share = f"{part + 1:02}-{name}", made[part::parts]
            files[f"{stem}.{kind}"] = pack(kind, {f"{stem}.tsv": tsv(share, columns)}), len(share)
    for file, (content, _) in files.items():
        (folder / file).write_bytes(content)
    if manifest:
        write_manifest(folder, name, {file: count for file, (_, count) in files.items()})


def write_manifest(folder, name, counts):
    """`counts` has each file's hits, or None for a lookup archive."""
    data = [count for count in counts.values() if count is not None]
    text = f"Datafeed-Manifest-Version: 1.0\nLookup-Files: {len(counts) - len(data)}\n"
    text += f"Data-Files: {len(data)}\nTotal-Records: {sum(data)}\n"
    for file, count in counts.items():
        content = (folder / file).read_bytes()
        text += f"\n{'Lookup' if count is None else 'Data'}-File: {file}\n"
        text += f"MD5-Digest: {hashlib.md5(content).hexdigest()}\nFile-Size: {len(content)}\n"
        text += "" if count is None else f"Record-Count: {count}\n"
    (folder / f"{name}.txt").write_text(text)
