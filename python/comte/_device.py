"""Where evaluation runs."""

import warnings

from . import _native
from ._arguments import expect, whole
from ._errors import InputError


class Device:
    """A GPU or the CPU. Every device gives the same results, bit for bit.

    Args:
        name: `"cpu"`, `"cuda"`, `"cuda:N"`, or `"auto"` for the first GPU if it works and otherwise the CPU.
            It warns if it passes over a GPU.
        threads: For `"cpu"`, the number of threads; by default, one for each core.
    """

    def __init__(self, name: str = "auto", *, threads: int | None = None) -> None:
        expect(name, str, 'give "auto", "cpu", "cuda" or "cuda:N"')
        if threads is not None and name != "cpu":
            raise InputError('only the CPU takes a number of threads; use Device("cpu", threads=...)')
        self._request = name, None if threads is None else whole(threads, "threads", 1, 4096)
        self._handle = _native.Device(*self._request)
        if self.fallback_reason and _native.Device.gpus():
            warnings.warn(f"a GPU is present, but the CPU is used: {self.fallback_reason}", RuntimeWarning, 2)

    @property
    def name(self) -> str:
        """Its name, such as the GPU's model."""
        return self._handle.name()

    @property
    def fallback_reason(self) -> str | None:
        """Why `"auto"` did not take a GPU."""
        return self._handle.fallback_reason()

    @property
    def used_bytes(self) -> int:
        """The memory that keys, ciphertexts and work space now take on it."""
        return self._handle.memory()[0]

    @property
    def peak_bytes(self) -> int:
        """The most memory that this process has held on it."""
        return self._handle.memory()[1]

    def synchronize(self) -> None:
        """Waits for all work, including what is deferred. Only timing needs this: results wait for themselves."""
        self._handle.synchronize()

    def __getstate__(self) -> tuple[str, int | None]:
        return self._request

    def __setstate__(self, request: tuple[str, int | None]) -> None:
        Device.__init__(self, request[0], threads=request[1])

    def __repr__(self) -> str:
        return f"<comte.Device {self.name}>"


def opened(device: Device | str) -> Device:
    return device if isinstance(device, Device) else Device(device)
