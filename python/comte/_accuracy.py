"""Warnings that a result may be less accurate than it seems."""

import sys
import warnings
from contextvars import ContextVar
from types import FrameType


class AccuracyWarning(UserWarning):
    """A result is given, but may be off by more than it seems.

    Compiling warns if the error would swamp the results. Encrypting warns of a value off the grid that a comparison
    expects. Decrypting warns of comparisons that were too close to decide. Simulating gives the last two.
    """


# Where a thread that works for another leaves its warnings.
deferred: ContextVar[list[str] | None] = ContextVar("deferred", default=None)


def warn(message: str) -> None:
    """The warning names the line that called into the package."""
    if (waiting := deferred.get()) is not None:
        waiting.append(message)
        return
    frame: FrameType = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "comte":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AccuracyWarning, stacklevel=level)
