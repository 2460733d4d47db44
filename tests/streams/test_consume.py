from types import SimpleNamespace

from piste.errors import TransientError
from piste.runtime.stages.patience import waits_for_the_store
from piste.streams.consume import Halt, Subscription, consume, retrying


def test_a_halt_does_not_wait_for_a_stream_that_is_down():
    halt, reads = Halt(), []

    def read(*arguments):
        assert not reads
        reads.append(arguments)
        halt.set()
        raise TransientError("Down.")

    consume("loader", [Subscription(SimpleNamespace(read=read), print, 1000)], halt, pace=0)

    assert reads == [("loader", 0, 1000)]


def test_a_long_outage_tells_its_latest_cause_each_minute(monkeypatch, caplog):
    sleeps = []
    clock = SimpleNamespace(sleep=sleeps.append, monotonic=lambda: sum(sleeps))
    monkeypatch.setattr("piste.streams.consume.time", clock)

    def action():
        if clock.monotonic() < 100:
            raise TransientError("No broker." if clock.monotonic() < 10 else "No topic.")

    retrying(action)

    warnings = [message for message in caplog.messages if "Retrying" in message]
    assert warnings == ["No broker. Retrying.", "No topic. Retrying."]


def test_a_halt_does_not_wait_for_the_lakes_store():
    halt, tries = Halt(), []

    @waits_for_the_store
    def set_up(options):
        tries.append(options)
        assert not halt.is_set()
        if len(tries) == 2:
            halt.set()
        raise TransientError("Down.")

    set_up(SimpleNamespace(lake="s3://lake"))(halt)

    assert len(tries) == 2
