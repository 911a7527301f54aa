"""Long calls let other threads run, show progress, and stop on Ctrl-C."""

import os
import signal
import threading
import types

import pytest

import comte
from comte import _native, _waiting
from support import assert_close, compiled, script, session


@pytest.fixture(scope="module")
def slow():
    """A program of many steps, with its client and server."""

    def chain(x):
        for _ in range(40):
            x = (x * x + 1) / 2
        return x

    program = compiled(chain, bounds=(0, 1), max_depth=2, target_error=1e-2, insecure_ring=10)
    return program, *session(program)


def test_other_threads_run_during_a_call_and_can_stop_it(slow):
    _, client, server = slow
    job, inputs = _native.Job(), client.encrypt([0.5] * 4)

    def stop_midway():
        while not job.progress()[0]:
            pass
        job.stop()

    threading.Thread(target=stop_midway, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        server._handle.run([inputs._handle], job)
    assert 0 < job.progress()[0] < job.progress()[1]


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that calls make from now on."""
    made, make = [], _native.Job
    monkeypatch.setattr(_native, "Job", lambda: made.append(make()) or made[-1])
    return made


def end_abandoned_work():
    for thread in threading.enumerate():
        if thread.name == "comte":
            thread.join()


def test_ctrl_c_stops_a_run_and_leaves_the_server_usable(slow, jobs, monkeypatch):
    monkeypatch.setattr(_waiting, "_REFRESH_SECONDS", 0.001)
    _, client, server = slow
    inputs = client.encrypt([1] * 4)

    def interrupt():
        while not (jobs and jobs[0].progress()[0]):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        server.run(inputs)
    end_abandoned_work()
    assert jobs[0].progress()[0] < jobs[0].progress()[1] - 1
    assert_close(client.decrypt(server.run(inputs)), [1] * 4, 1e-2)


def test_a_stopped_job_ends_every_kind_of_work_and_leaves_no_file(slow, jobs, monkeypatch):
    program, client, server = slow
    keys, make = client.evaluation_keys(), _native.Job
    monkeypatch.setattr(_native, "Job", lambda: make().stop() or jobs[-1])
    for call in (
        lambda: compiled(lambda x: x * x),
        lambda: program.simulate([0] * 4),
        lambda: client.save_evaluation_keys("eval.keys"),
        lambda: comte.Server(program, keys, server.device),
    ):
        with pytest.raises(KeyboardInterrupt):
            call()
    assert os.listdir() == []


def test_progress_is_shown_when_asked_for_and_then_wiped(slow, capsys, monkeypatch):
    _, client, server = slow
    monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(_waiting, "_REFRESH_SECONDS", 0.001)
    inputs = client.encrypt([0.5] * 4)
    server.run(inputs)
    assert capsys.readouterr().err == ""
    comte.show_progress()
    try:
        server.run(inputs)
    finally:
        comte.show_progress(None)
    shown = capsys.readouterr().err
    assert "\rrunning: " in shown and " %, " in shown and shown.endswith(" \r")


def test_a_repeated_call_stays_on_the_main_thread_only_while_it_is_brief(monkeypatch):
    clock, repeated = types.SimpleNamespace(now=0.0), _waiting.Repeated("running")
    monkeypatch.setattr(_waiting, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def is_on_the_main_thread(seconds):
        clock.now += seconds
        return threading.current_thread() is threading.main_thread()

    places = [repeated.wait_for(lambda _, s=seconds: is_on_the_main_thread(s)) for seconds in (0.05, 0.05, 0.5, 0.05)]
    assert places == [False, True, True, False]


def test_a_forked_process_gets_an_error_instead_of_hanging():
    printed = script("""
        import os, comte
        secret = comte.SecretKey(comte.ckks.Parameters(insecure_ring=8))
        if os.fork() == 0:
            try:
                secret.public_key()
            except comte.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert "spawn" in printed
