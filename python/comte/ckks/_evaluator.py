"""Evaluation keys on a device."""

from typing import Any

from .. import _native
from .._arguments import expect
from .._device import Device, opened
from .._waiting import wait_for
from ._ciphertext import Ciphertext, bound
from ._keys import EvaluationKeys, evaluation_keys
from ._parameters import Parameters


class Evaluator:
    """Computes on ciphertexts. It holds no secret key, and threads may share it.

    Operands may be at any levels. An operation that needs more levels than are left bootstraps its operands if there
    are keys for that, and otherwise raises `ParameterError`.

    Sums, products and rotations are checked at once, and computed when their result is needed. A sum whose terms have
    not been kept is then one operation. To time such calls, keep their results and end with `Device.synchronize`.

    Args:
        keys: From `SecretKey.evaluation_keys`.
        device: A `Device` or its name.
    """

    def __init__(self, keys: EvaluationKeys, device: Device | str = "auto") -> None:
        self._keys, self._device = evaluation_keys(keys), opened(device)
        self._handle = wait_for("expanding keys", lambda _: _native.Evaluator(keys._handle, self._device._handle))

    @property
    def parameters(self) -> Parameters:
        """The parameters of its keys."""
        return self._keys.parameters

    @property
    def device(self) -> Device:
        """Where it runs."""
        return self._device

    def bind(self, ciphertext: Ciphertext) -> Ciphertext:
        """The same ciphertext, with operators that compute here."""
        return bound(expect(ciphertext, Ciphertext, "encrypt the values first")._handle, self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self._keys, self._device)

    def __repr__(self) -> str:
        return f"<comte.ckks.Evaluator on {self._device.name}>"
