"""Long calls. Each runs on a thread of its own, so that the main thread can show progress and hear Ctrl-C."""

import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from . import _accuracy, _native

T = TypeVar("T")

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1
_shown: bool | None = None


def show_progress(shown: bool | None = True) -> None:
    """Sets whether calls that last over a second show their progress on standard error.

    `None`, which is the setting at the start, shows it in terminals and notebooks.
    """
    global _shown
    _shown = shown


def _is_shown() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules if _shown is None else _shown)


def wait_for(label: str, call: Callable[[_native.Job], T]) -> T:
    """The result of a call. If the wait is interrupted, the call stops at its next step, unseen."""
    job = _native.Job()
    if threading.current_thread() is not threading.main_thread():
        return call(job)
    outcome: Future[T] = Future()
    ended = threading.Event()
    warnings: list[str] = []

    def work() -> None:
        _accuracy.deferred.set(warnings)
        try:
            outcome.set_result(call(job))
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    start, width = time.monotonic(), 0
    try:
        threading.Thread(target=work, name="comte", daemon=True).start()
        while not ended.wait(_REFRESH_SECONDS):
            if (seconds := time.monotonic() - start) >= _QUIET_SECONDS and _is_shown():
                done, total = job.progress()
                line = f"{label}: {f'{100 * done // total} %, ' if total else ''}{seconds:.0f} s"
                width = max(width, len(line))
                print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
    finally:
        job.stop()
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)
    result = outcome.result()
    for warning in warnings:
        _accuracy.warn(warning)
    return result


class Repeated:
    """A call that takes about as long each time.

    Handing it to another thread and back costs up to a millisecond. So once it has proved too brief for progress or
    Ctrl-C to matter, its caller's own thread makes it.
    """

    def __init__(self, label: str) -> None:
        self._label, self._last_seconds = label, math.inf

    def wait_for(self, call: Callable[[_native.Job], T]) -> T:
        start = time.monotonic()
        result = call(_native.Job()) if self._last_seconds < _REFRESH_SECONDS else wait_for(self._label, call)
        self._last_seconds = time.monotonic() - start
        return result
