"""Keys, encryption and decryption."""

from collections.abc import Iterable
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arguments import expect, interval, optional_whole, real, unpack, whole, wholes
from .._errors import KeysError
from .._insecure import mark, warn_if_insecure
from .._stored import Stored
from .._waiting import wait_for
from ._ciphertext import Ciphertext
from ._parameters import Parameters
from ._plain import Matrix, vector

Flooding: TypeAlias = tuple[float, int, int]
Key = TypeVar("Key", _native.SecretKey, _native.PublicKey)


def flooding(error_bound: float, queries: int, statistical_bits: int) -> Flooding:
    bound = real(error_bound, "error_bound")
    return bound, whole(queries, "queries", 1, 2**63), whole(statistical_bits, "statistical_bits")


def refuse_pickle() -> NoReturn:
    raise KeysError("a secret key is never pickled, so that it cannot travel by accident; use secret_key.save(path)")


class EvaluationKeys(Stored[_native.EvaluationKeys], kind="EvaluationKeys"):
    """The keys that a server needs, from `evaluation_keys` or a client's `master_keys`. They cannot decrypt."""

    @property
    def is_master(self) -> bool:
        """Whether they are master keys, from which a server derives others."""
        return self._handle.is_master()

    @property
    def parameters(self) -> Parameters:
        """The parameters they were made for."""
        return Parameters._of(self._handle.parameters())

    @property
    def stored_bytes(self) -> int:
        """Their size as stored. On a device they take twice as much."""
        return self._handle.stored_bytes()

    @property
    def log_pq(self) -> float:
        """The largest log2(PQ) of any of them, which is what the security bound limits."""
        return self._handle.log_pq()

    def __repr__(self) -> str:
        return f"<comte.ckks.EvaluationKeys of {self.stored_bytes / 1e6:.1f} MB{mark(self._handle.parameters())}>"


def evaluation_keys(keys: object) -> EvaluationKeys:
    return expect(keys, EvaluationKeys, "a server takes evaluation_keys(), and never a secret key")


class _Encrypting(Stored[Key]):
    @property
    def parameters(self) -> Parameters:
        """The parameters it was made for."""
        return Parameters._of(self._handle.parameters())

    def encrypt(self, values: ArrayLike, bounds: tuple[float, float]) -> Ciphertext:
        """Encrypts a real or a complex vector, or one number that stands for every slot.

        `bounds` hold every value, or both parts of it. They are public, so do not take them from the values.
        """
        warn_if_insecure(self._handle.parameters())
        array = vector(values, "the vector")
        data = array.astype(np.complex128).tobytes()
        return Ciphertext._of(self._handle.encrypt(data, interval(bounds), array.dtype.kind != "c"))


class PublicKey(_Encrypting[_native.PublicKey], kind="PublicKey"):
    """A key that only encrypts, from `SecretKey.public_key`."""

    def __repr__(self) -> str:
        return f"<comte.ckks.PublicKey{mark(self._handle.parameters())}>"


class SecretKey(_Encrypting[_native.SecretKey], kind="SecretKey"):
    """The key that decrypts. It stays on the host, is wiped when it is freed, and never pickles.

    Args:
        parameters: What it is for.
        insecure_seed: Makes a key that anyone who knows the seed can repeat. For tests.
    """

    def __init__(self, parameters: Parameters, *, insecure_seed: int | None = None) -> None:
        handle = expect(parameters, Parameters, "give ckks.Parameters(depth=...)")._handle
        warn_if_insecure(handle)
        self._handle = _native.SecretKey(handle, optional_whole(insecure_seed, "insecure_seed", 2**64 - 1))

    def public_key(self) -> PublicKey:
        """Makes a key with which others can encrypt."""
        warn_if_insecure(self._handle.parameters())
        return PublicKey._of(self._handle.public_key())

    def evaluation_keys(
        self,
        *,
        rotations: int | Iterable[int] = (),
        conjugation: bool = False,
        matrices: Iterable[Matrix] = (),
        bootstrap: int | Iterable[int] = (),
    ) -> EvaluationKeys:
        """Makes the keys for arithmetic and polynomials, and for more.

        Args:
            rotations: Steps to rotate by. Others are composed from them.
            conjugation: Whether to conjugate.
            matrices: Matrices to multiply by. The keys serve any with the same diagonals.
            bootstrap: The length of the longest vector to bootstrap, or several lengths. `True` is all the slots.
        """
        warn_if_insecure(self._handle.parameters())
        if isinstance(bootstrap, bool):
            bootstrap = [self.parameters.slots] * bootstrap
        steps, lengths = wholes(rotations, "a rotation", -(2**31)), wholes(bootstrap, "a length to bootstrap", 1)
        handles = [expect(matrix, Matrix, "give a list of ckks.Matrix")._handle for matrix in matrices]
        request = steps, bool(conjugation), handles, lengths
        return EvaluationKeys._of(wait_for("making keys", lambda _: self._handle.evaluation_keys(*request)))

    def decrypt(self, ciphertext: Ciphertext) -> NDArray[Any]:
        """The values: real if the ciphertext `is_real`, and otherwise complex.

        Keep them private: together with its ciphertext, an exact decryption reveals the secret key.
        """
        return self._decrypt(ciphertext, None)

    def decrypt_for_sharing(
        self, ciphertext: Ciphertext, *, error_bound: float, queries: int = 1, statistical_bits: int = 30
    ) -> NDArray[Any]:
        """As `decrypt`, flooded with noise so that it can be shared.

        That costs 17 bits of precision for one number, and another bit for each factor of 4 in their count.

        Args:
            ciphertext: What to decrypt.
            error_bound: A bound on the error of every value, for any input. One below the ciphertext's own noise
                is refused, and nothing more can be checked.
            queries: How many decryptions will ever be shared under this key.
            statistical_bits: At least 30.

        Raises:
            RangeError: No precision would remain.
        """
        return self._decrypt(ciphertext, flooding(error_bound, queries, statistical_bits))

    def _decrypt(self, ciphertext: Ciphertext, noise: Flooding | None) -> NDArray[Any]:
        handle = expect(ciphertext, Ciphertext, "a program's results are for Client.decrypt")._handle
        values = unpack(self._handle.decrypt(handle, noise))
        return values if ciphertext.is_real else values.view(np.complex128)

    def __reduce__(self) -> NoReturn:
        refuse_pickle()

    def __repr__(self) -> str:
        return f"<comte.ckks.SecretKey (redacted){mark(self._handle.parameters())}>"
