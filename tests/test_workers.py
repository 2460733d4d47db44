import multiprocessing
from contextlib import closing
from functools import partial

import psutil
import pytest

from piste.workers import Workers
from support.pipeline import wait_until
from support.shouting import die_while_a_worker_is_busy, refuse, set_up

RECORDS = [b"a", b"b", b"c", b"d", b"e"]


def once_ready(workers, shares):
    wait_until(lambda: len(list(workers.share(RECORDS, b""))) == shares)
    return closing(workers)


def test_the_caller_does_everything_until_workers_are_ready_and_then_the_first_share():
    workers = Workers(2, set_up)
    assert list(workers.share(RECORDS, b"!")) == [(RECORDS, None)]

    with once_ready(workers, 3):
        assert list(workers.share(RECORDS, b"!")) == [
            ([b"a", b"b"], None),
            ([b"c", b"d"], b"CD!"),
            ([b"e"], b"E!"),
        ]
        assert list(workers.share([b"a"], b"!")) == [([b"a"], None)]


@pytest.mark.parametrize(("record", "shares_after"), [(b"declined", 2), (b"poison", 1)])
def test_a_share_that_a_worker_does_not_do_comes_back(record, shares_after):
    with once_ready(Workers(1, set_up), 2) as workers:
        assert list(workers.share([b"a", record], b"")) == [([b"a"], None), ([record], None)]
        assert len(list(workers.share(RECORDS, b""))) == shares_after


def test_an_answer_that_nobody_waited_for_is_not_given_for_the_next_batch():
    with once_ready(Workers(1, set_up), 2) as workers:
        next(workers.share([b"old", b"older"], b""))

        shares = wait_until(lambda: list(workers.share([b"a", b"b"], b""))[1:])

    assert shares == [([b"b"], b"B")]


@pytest.mark.parametrize("is_terminated", [False, True])
def test_an_idle_or_terminated_worker_is_started_again_when_needed(caplog, is_terminated):
    others = set(psutil.Process().children())
    with once_ready(Workers(1, partial(set_up, 1.0)), 2) as workers:
        new = set(psutil.Process().children()) - others
        (worker,) = (child for child in new if "spawn_main" in " ".join(child.cmdline()))
        if is_terminated:
            worker.terminate()
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE, 20)

        once_ready(workers, 2)

    assert not caplog.records


def test_a_worker_that_cannot_start_is_done_without(caplog):
    workers = Workers(1, refuse)

    wait_until(lambda: list(workers.share(RECORDS)) == [(RECORDS, None)] and caplog.records)

    assert "goes on without it" in caplog.text


def test_a_worker_that_the_system_refuses_is_done_without(caplog, monkeypatch):
    def start(_):
        raise BlockingIOError(11, "Resource temporarily unavailable")

    monkeypatch.setattr(multiprocessing.get_context("spawn").Process, "start", start)
    workers = Workers(1, set_up)

    assert [list(workers.share(RECORDS)) for _ in range(2)] == [[(RECORDS, None)]] * 2
    assert len(caplog.records) == 1


def test_a_worker_may_start_processes_as_its_stage_may():
    with once_ready(Workers(1, set_up), 2) as workers:
        assert list(workers.share([b"a", b"delegated"], b""))[1][1] == b"DELEGATED"


def test_a_busy_worker_does_not_outlive_its_stage():
    ours, theirs = multiprocessing.Pipe()
    spawn = multiprocessing.get_context("spawn")
    spawn.Process(target=die_while_a_worker_is_busy, args=(theirs,)).start()
    theirs.close()
    pid = ours.recv()

    def has_ended():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, 20)
