"""Where each generation of a stage's config file keeps its streams."""

import logging
from typing import NamedTuple

from piste.collector.settings import CollectorSettings
from piste.config import Document, Settings
from piste.enrich.settings import EnrichSettings
from piste.errors import PisteError
from piste.lake.settings import LoaderSettings
from piste.runtime.layouts.block import Block
from piste.runtime.layouts.streams import StreamReader
from piste.runtime.options import UpSettings
from piste.streams.backends.stdio import StdioEndpoint
from piste.streams.endpoint import Endpoint

log = logging.getLogger(__name__)

_WITHOUT_EFFECT = (
    "akka",
    "blobClients",
    "decompression",
    "license",
    "pekko",
    "prometheusMetrics",
    "sentry",
    "telemetry",
)
_R93_COOKIE = {"cookie": {"secure": False, "httpOnly": False, "sameSite": None}}


class Layout(NamedTuple):
    settings: UpSettings
    streams: dict[str, Endpoint]
    """By role: raw, enriched or bad."""


def read_collector(file: Document) -> Layout:
    """
    R93:     sink = kafka,  streams { good = NAME, bad = NAME, kafka {}, buffer {} }
    2.x:     streams { good = NAME, bad = NAME, sink { enabled = kafka }, buffer {} }
    Latest:  streams { good { name, buffer {} }, bad { name, buffer {} } }
    """
    root, unused = _unwrapped(file, "collector", CollectorSettings, "sink", "streams.good")
    if kind := root.take_value("sink"):
        root = Block(Block.of(_R93_COOKIE).leaves | root.leaves, root.origin)
    shared = root.take("streams")
    by_address = "useIpAddressAsPartitionKey"
    root.leaves |= shared.take(by_address).under(by_address).leaves
    good, bad = shared.take("good"), shared.take("bad")
    shared |= shared.take("sink")
    reader = StreamReader(file.source, unused, ["good", "bad", "sink", "enabled", by_address])
    settings = root.parse(CollectorSettings, file.source, ["streams", "sink"])
    streams = {"raw": reader.read(shared, good, "raw", kind)}
    streams["bad"] = reader.read(shared, bad, "bad", kind)
    limit = min(filter(None, (settings.max_bytes, streams["raw"].max_bytes)))
    settings = settings.model_copy(update={"max_bytes": limit})
    return _layout(file, UpSettings.model_construct(collector=settings), streams, unused)


def read_enrich(file: Document) -> Layout:
    """
    R93:     source = kafka, sink = kafka,  streams { in.raw, out { enriched, bad }, kafka {} }
    Later:   streams { in.raw, out { enriched, bad }, sourceSink { enabled = kafka } }
    2.x on:  input {},  output { good {}, bad {} }
    """
    root, unused = _unwrapped(file, "enrich", EnrichSettings, "input", "output", "streams.in")
    old = any(key in root for key in ("source", "sink", "streams"))
    source, sink = root.take_value("source"), root.take_value("sink")
    if old:
        shared = root.take("streams")
        raw, outputs = shared.take("in.raw"), shared.take("out")
        good = outputs.take("enriched")
        shared |= shared.take("sourceSink")
        shared.leaves |= root.take("aws").under("aws").leaves
        also, missing = ["in", "out", "raw", "sourceSink", "enabled"], []
    else:
        shared, raw, outputs = Block({}), root.take("input"), root.take("output")
        good, also = outputs.take("good"), []
        parts = {"input": bool(raw), "output.good": bool(good), "output.bad": "bad" in outputs}
        missing = [name for name, given in parts.items() if not given]
    bad, key = outputs.take("bad"), outputs.take("partitionKey").under("partitionKey")
    unused |= outputs.take("pii").under("pii").names()  # Only `emitEvent` would write to it.
    if any(leaf.value is not None for leaf in outputs.take("failed").leaves.values()):
        raise PisteError(
            f"{file.source}: {'.'.join(outputs.origin)}.failed is not supported: Piste writes "
            "a failed event only as a bad row, which `piste load` keeps. Remove the block."
        )
    outputs.parse(_Nothing, file.source, ["enriched" if old else "good", "bad", "partitionKey"])
    settings = root.parse(EnrichSettings, file.source, ["input", "output", "streams", "source"])
    if 0 < len(missing) < 3:  # With none of them, the streams are the embedded ones.
        raise PisteError(f"{file.source}: {missing[0]} is missing. Add its block.")
    reader = StreamReader(file.source, unused, also)
    streams = {
        "raw": reader.read(shared, raw, "raw", source),
        "enriched": reader.read(
            Block(shared.leaves | key.leaves, shared.origin), good, "enriched", sink
        ),
        "bad": reader.read(shared, bad, "bad", sink),
    }
    return _layout(file, UpSettings.model_construct(enrich=settings), streams, unused)


def read_loader(file: Document) -> Layout:
    """Piste's own:  input { enriched = NAME, bad = NAME, and the keys that the two share }"""
    root, unused = _unwrapped(file, "loader", LoaderSettings, "input")
    shared = root.take("input")
    blocks = {role: shared.take(role) for role in ("enriched", "bad")}
    settings = root.parse(LoaderSettings, file.source, ["input"])
    reader = StreamReader(file.source, unused, blocks)
    streams = {role: reader.read(shared, block, role) for role, block in blocks.items()}
    if any(isinstance(stream, StdioEndpoint) for stream in streams.values()):
        raise PisteError(f"{file.source}: to load standard input or files, use `piste import`.")
    # A group of its own: a rebalance of one stream must not hold up the other.
    name = streams["enriched"].app_name
    if streams["bad"].app_name == name:
        streams["bad"] = streams["bad"].model_copy(update={"app_name": f"{name or 'loader'}-bad"})
    return _layout(file, UpSettings.model_construct(loader=settings), streams, unused)


class _Nothing(Settings):
    pass


def _unwrapped(
    file: Document, wrapper: str, model: type[Settings], *stream_keys: str
) -> tuple[Block, set[str]]:
    """The stage's block, and the keys around it, which only substitutions can be using."""
    root, unused = Block.of(file.values), set[str]()
    if wrapper in root or wrapper in file.values:  # An empty block has no leaves.
        root, outside = root.take(wrapper), root
        for key in (*stream_keys, *(str(it.alias) for it in model.model_fields.values())):
            if key in outside and key not in root:
                raise PisteError(
                    f"{file.source}: {key} is outside the {wrapper} block, and would not count. "
                    "Move it inside, or rename it if only substitutions use it."
                )
        unused = outside.names() - {"collector", "enrich", "loader"}  # One file may serve all.
    for key in _WITHOUT_EFFECT:
        unused |= root.take(key).under(key).names()
    return root, unused


def _layout(
    file: Document, settings: UpSettings, streams: dict[str, Endpoint], unused: set[str]
) -> Layout:
    if unused:
        keys = ", ".join(sorted(unused))
        log.info("%s: these keys have no effect of their own: %s.", file.source, keys)
    return Layout(settings, streams)
