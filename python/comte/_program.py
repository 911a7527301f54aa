"""Compiled programs, their client's part, and their encrypted inputs and results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import Packed, Path, Reals, expect, pack, reals, unpack
from ._errors import Error
from ._insecure import mark, warn_if_insecure
from ._ports import Port, many_samples, one_sample, ports, results
from ._report import Operation, Report, notebook_view
from ._stored import Stored
from ._tables import Arguments
from ._waiting import wait_for
from .ckks import Parameters, PublicKey


class Encrypted(Stored[_native.Encrypted], kind="Encrypted"):
    """Some or all of the inputs of a run, from `Client.encrypt`, or all its outputs, from `Server.run`."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """The inputs that it holds, if they were encrypted apart; or the outputs in it that a later run can take."""
        names = self._handle.names()
        return None if names is None else tuple(names)

    @staticmethod
    def save_all(path: Path, samples: Iterable[Encrypted]) -> None:
        """Writes many samples to one file. They must be of one program and key, and all inputs or all results."""
        handles = [encrypted(sample) for sample in samples]
        wait_for("saving", lambda _: _native.save_samples(path, handles))

    @staticmethod
    def load_all(path: Path) -> Iterator[Encrypted]:
        """The samples of a file, each read and checked when it is asked for."""
        return map(Encrypted._of, iter(_native.load_samples(path).next, None))

    def __repr__(self) -> str:
        return f"<comte.Encrypted {list(self.names)}>" if self.names else "<comte.Encrypted>"


def encrypted(value: object) -> _native.Encrypted:
    return expect(value, Encrypted, "give what client.encrypt or server.run returned")._handle


class ClientSpec(Stored[_native.ClientSpec], kind="ClientSpec"):
    """The client's part of a program, from `Program.client_spec`.

    It has the parameters, the list of keys, and how inputs are checked, normalised and packed. It holds no weights,
    other than those that `Report.shared` lists.
    Open one that comes from a server with `ClientSpec.load(path).require_secure()`.
    """

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """The inputs, in order."""
        return ports(self._handle.inputs())

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        """The outputs, in order."""
        return ports(self._handle.outputs())

    @property
    def parameters(self) -> Parameters:
        """The scheme's parameters."""
        return Parameters._of(self._handle.parameters())

    def require_secure(self) -> ClientSpec:
        """The same client part, if its parameters are secure. Call it on every one that comes from a server.

        Without this check an insecure one still works, with an `InsecureWarning` when keys or ciphertexts are made.

        Raises:
            ParameterError: Its parameters have no security.
        """
        self.parameters.require_secure()
        return self

    def encrypt(self, key: PublicKey, /, *inputs: ArrayLike, **named: ArrayLike) -> Encrypted:
        """As `Client.encrypt`, for someone who has only the client's public key."""
        public = expect(key, PublicKey, "give client.secret_key.public_key()")._handle
        warn_if_insecure(self._handle.parameters())
        if part := self._part((inputs, named)):
            return Encrypted._of(self._handle.encrypt_named(public, list(named), part))
        return Encrypted._of(self._handle.encrypt(public, self._sample((inputs, named))))

    def _part(self, arguments: Arguments) -> list[Packed]:
        """The arrays, if they are some of the inputs by name, and not all."""
        given, named = arguments
        is_part = not given and not self.inputs[0]._is_plain and set(named) < {port.name for port in self.inputs}
        return [pack(reals(value, f"input {name!r}")) for name, value in named.items() if is_part]

    def _sample(self, arguments: Arguments) -> list[Packed]:
        return one_sample(self.inputs, self._handle.columns(), arguments)

    def __repr__(self) -> str:
        return f"<comte.ClientSpec {_listed(self.inputs)} -> {_listed(self.outputs)}{mark(self._handle.parameters())}>"


def _listed(side: Iterable[Port]) -> str:
    """Names come from a file, so they are escaped as in a string's `repr`."""
    return ", ".join(f"{repr(port.name)[1:-1]}{list(port.shape)}" for port in side)


class Program(Stored[_native.Program], kind="Program"):
    """A compiled model, from `Function.compile`, `from_onnx` or `from_torch`: all that a `Server` needs but the keys.

    It prints as its parameters, keys, memory, time and expected error. A notebook adds a plot of its levels.
    """

    @property
    def report(self) -> Report:
        """Its parameters, costs and expected error."""
        figures = self._handle.report()
        figures |= {name: tuple(figures[name]) for name in ("expected_errors", "shared", "gaps")}
        return Report(**figures)

    @property
    def parameters(self) -> Parameters:
        """The scheme's parameters, under which later programs can be compiled."""
        return self.client_spec().parameters

    @property
    def operations(self) -> tuple[Operation, ...]:
        """Its operations, in order."""
        return tuple(Operation(*facts) for facts in self._handle.operations())

    def explain(self) -> str:
        """A table to print, with a row for each layer.

        It gives the layer's methods, layout, degrees and bootstraps, and its shares of the estimated time, of the
        memory for weights, and of the error. It is for reading, and its form may change.
        """
        return self._handle.explain()

    def client_spec(self) -> ClientSpec:
        """The client's part, which holds no weights other than those that `Report.shared` lists."""
        return ClientSpec._of(self._handle.client_spec())

    def simulate(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """Runs it on plain numbers, with the same polynomials as under encryption and a model of the noise.

        Returns:
            The output, or a tuple if there are several.

        Raises:
            RangeError: It names the input or the first operation that leaves its range.
        """
        spec = self.client_spec()
        return results(spec.outputs, self._simulate([spec._sample((inputs, named))])[0])

    def simulate_many(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """As `simulate`, for many samples in parallel. The first axis of each input and output counts them."""
        spec = self.client_spec()
        outcomes = self._simulate(many_samples(spec.inputs, spec._handle.columns(), (inputs, named)))
        return results(spec.outputs, [np.stack(output) for output in zip(*outcomes, strict=True)])

    def _simulate(self, samples: list[list[Packed]]) -> list[list[Reals]]:
        outputs = []
        for index, outcome in enumerate(wait_for("simulating", lambda job: self._handle.simulate(samples, job))):
            if isinstance(outcome, Error):
                raise type(outcome)(f"sample {index}: {outcome}") if len(samples) > 1 else outcome
            outputs.append([unpack(array) for array in outcome])
        return outputs

    def __repr__(self) -> str:
        return str(self._handle)

    def _repr_html_(self) -> str:
        return notebook_view(str(self), self.operations)
