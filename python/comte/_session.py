"""The side that holds the secret key, and the side that computes."""

import os
import threading
from collections.abc import Iterable
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from . import _native
from ._arguments import Path, expect, unpack
from ._device import Device, opened
from ._errors import InputError
from ._insecure import warn_if_insecure
from ._ports import results
from ._program import ClientSpec, Encrypted, Program, encrypted
from ._waiting import Repeated, wait_for
from .ckks import EvaluationKeys, SecretKey
from .ckks._keys import Flooding, evaluation_keys, flooding, refuse_pickle


class Client:
    """Holds a secret key, and encrypts and decrypts for one program. It always works on the CPU, and never pickles.

    Args:
        spec: The program's `client_spec()`, or `ClientSpec.load(path).require_secure()` for a server's file.
        secret_key: A key that was made for it earlier. By default a new one is drawn.
    """

    def __init__(self, spec: ClientSpec, secret_key: SecretKey | None = None) -> None:
        self._spec = expect(spec, ClientSpec, "give program.client_spec()")
        key = None if secret_key is None else expect(secret_key, SecretKey, "give SecretKey.load(path)")._handle
        warn_if_insecure(self._spec._handle.parameters())
        self._handle = _native.Client(spec._handle, key)

    @property
    def spec(self) -> ClientSpec:
        """The program's part that it was made from."""
        return self._spec

    @property
    def secret_key(self) -> SecretKey:
        """Its key. Save it to decrypt in another process."""
        return SecretKey._of(self._handle.secret_key())

    def evaluation_keys(self) -> EvaluationKeys:
        """Makes exactly the keys that the server needs. They do not reveal the secret key."""
        warn_if_insecure(self._spec._handle.parameters())
        return EvaluationKeys._of(wait_for("making keys", lambda _: self._handle.keys(master=False)))

    def save_evaluation_keys(self, path: Path) -> None:
        """Makes the same keys and writes them to a file, holding one at a time in memory."""
        warn_if_insecure(self._spec._handle.parameters())
        wait_for("making keys", lambda job: self._handle.save_keys(path, job, master=False))

    def master_keys(self) -> EvaluationKeys:
        """Makes a few keys from which a server derives those of any program under the same parameters.

        A server takes them wherever it takes evaluation keys.

        Raises:
            KeysError: The program has no room for them. Compile it with `master_keys=True`.
        """
        warn_if_insecure(self._spec._handle.parameters())
        return EvaluationKeys._of(wait_for("making keys", lambda _: self._handle.keys(master=True)))

    def save_master_keys(self, path: Path) -> None:
        """Makes the same keys and writes them to a file, holding one at a time in memory."""
        warn_if_insecure(self._spec._handle.parameters())
        wait_for("making keys", lambda job: self._handle.save_keys(path, job, master=True))

    def encrypt(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Encrypted:
        """Encrypts one array for each input, by position or by name.

        Some of the inputs may be given alone, by name. `Server.run` then joins them with the others.
        A frame's columns are matched by name to those of the calibration frame, or to several inputs.

        Raises:
            RangeError: It names an element that is outside the compiled bounds, or off its grid.
        """
        warn_if_insecure(self._spec._handle.parameters())
        if part := self._spec._part((inputs, named)):
            return Encrypted._of(self._handle.encrypt_named(list(named), part))
        return Encrypted._of(self._handle.encrypt(self._spec._sample((inputs, named))))

    def decrypt(self, result: Encrypted) -> Any:
        """Decrypts a server's result to an array, or to a tuple if the program has several outputs.

        Keep it private: together with its ciphertext, an exact decryption reveals the secret key.

        Raises:
            RangeError: A value left its range on the way. `Program.simulate` tells where. The server must not learn
                of the failure, so make new keys before sending it a corrected input.

        Warns:
            AccuracyWarning: Comparisons were too close to decide. Keep that from the server too.
        """
        return self._decrypt(result, None)

    def decrypt_for_sharing(
        self, result: Encrypted, *, error_bound: float, queries: int = 1, statistical_bits: int = 30
    ) -> Any:
        """As `decrypt`, flooded with noise so that it can be shared. See `SecretKey.decrypt_for_sharing`."""
        return self._decrypt(result, flooding(error_bound, queries, statistical_bits))

    def _decrypt(self, result: Encrypted, noise: Flooding | None) -> Any:
        return results(self._spec.outputs, [unpack(array) for array in self._handle.decrypt(encrypted(result), noise)])

    def __reduce__(self) -> NoReturn:
        refuse_pickle()

    def __repr__(self) -> str:
        return f"<comte.Client of {self._spec!r}>"


def keys_or_file(keys: EvaluationKeys | Path) -> _native.EvaluationKeys | Path:
    return keys if isinstance(keys, (str, os.PathLike)) else evaluation_keys(keys)._handle


class Resident:
    """Encrypted inputs on a server's device, from `Server.keep`. `Server.run` takes them without copying them."""

    def __init__(self, handle: _native.Resident, names: tuple[str, ...] | None) -> None:
        self._handle, self._names = handle, names

    def __reduce__(self) -> NoReturn:
        raise InputError("inputs on a device do not pickle; pickle their server, or the Encrypted that they came from")

    def __repr__(self) -> str:
        return f"<comte.Resident {list(self._names)}>" if self._names else "<comte.Resident>"


class Server:
    """A program and one client's evaluation keys, ready on a device. It cannot hold a secret key.

    Making one encodes the program's constants, which takes a while for a large model. Threads may share it.

    Args:
        program: What to run.
        keys: The client's `evaluation_keys()` or `master_keys()`, or their file, which is read without being held in
            memory.
        device: A `Device` or its name.
    """

    def __init__(self, program: Program, keys: EvaluationKeys | Path, device: Device | str = "auto") -> None:
        compiled, source = expect(program, Program, "compile the model first")._handle, keys_or_file(keys)
        self._program, self._keys, self._device = program, keys, opened(device)
        self._handle = wait_for("preparing", lambda job: _native.Server(compiled, source, self._device._handle, job))
        self._kept: list[Resident] = []
        self._keeping = threading.Lock()
        self._runs = Repeated("running")

    @property
    def device(self) -> Device:
        """Where it runs."""
        return self._device

    def run(self, inputs: Encrypted | Resident, *more: Encrypted | Resident) -> Encrypted:
        """Runs the program on a client's encrypted inputs.

        They may come in several parts, in any order: inputs that were encrypted apart, results that the program takes
        back, and what `keep` returned. An input that none of them holds is taken from those that are kept.
        """
        parts = [part._handle if isinstance(part, Resident) else encrypted(part) for part in (inputs, *more)]
        return Encrypted._of(self._runs.wait_for(lambda job: self._handle.run(parts, job)))

    def keep(self, inputs: Encrypted) -> Resident:
        """Holds inputs on the device, for every later run that does not give them itself.

        They replace any that were kept under the same names. To keep several values of one input, hold on to what this
        returns, and give that to `run`.
        """
        handle = encrypted(inputs)
        with self._keeping:
            self._handle, resident = wait_for("keeping", lambda _: self._handle.keeping(handle))
            kept = Resident(resident, inputs.names)
            self._kept = [*(earlier for earlier in self._kept if earlier._names != kept._names), kept]
        return kept

    def run_many(self, inputs: Iterable[Encrypted]) -> list[Encrypted]:
        """Runs the program on all these inputs side by side, which a GPU does in less time than one after another.

        Work space grows with their number, and each change of that number prepares the program anew. Give the same
        few each time: four to eight fill a large GPU.

        For many small inputs of one client, a program compiled with `batch=` is several times faster still, since
        they then share ciphertexts.
        """
        handles = [encrypted(sample) for sample in inputs]
        return [Encrypted._of(result) for result in wait_for("running", lambda _: self._handle.run_many(handles))]

    def __reduce__(self) -> tuple[Any, ...]:
        kept = [Encrypted._of(self._handle.download(resident._handle)) for resident in self._kept]
        return Server, (self._program, self._keys, self._device), kept or None

    def __setstate__(self, kept: list[Encrypted]) -> None:
        for inputs in kept:
            self.keep(inputs)

    def __repr__(self) -> str:
        return f"<comte.Server on {self._device.name}>"
