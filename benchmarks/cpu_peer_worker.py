"""One peer library, timed on request. `cpu_peers.py` runs this in that library's own environment.

    python cpu_peer_worker.py seal|openfhe|lattigo LOG_DEGREE LEVELS|bootstrap

Each line of input names an operation. Each line of output is its seconds and the worst error of its decrypted result.
Ciphertexts are at the top level, at scale 2^40, with every key within the 128-bit bound. Where a library offers a
choice of key digits, the fastest one found is used.
"""

import ctypes
import importlib.util
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
SCALE_BITS = 40
BASE_BITS = 50


class Library(Protocol):
    """The operations that are timed. Ciphertexts are each library's own."""

    def encrypt(self, values: Any) -> Any: ...
    def decrypt(self, ciphertext: Any) -> Iterable[float]: ...
    def multiply(self, a: Any, b: Any) -> Any: ...
    def rotate(self, a: Any) -> Any: ...
    def bootstrap(self, a: Any) -> Any: ...
    def native(self, values: Values) -> Any:
        """The values in the form that `encrypt` takes, made outside the timing."""


class Seal:
    def __init__(self, log_degree: int, levels: int | None) -> None:
        from tenseal import sealapi

        if levels is None:
            raise SystemExit("SEAL has no bootstrap")
        self.api = sealapi
        parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
        parameters.set_poly_modulus_degree(1 << log_degree)
        bits = [BASE_BITS, *[SCALE_BITS] * levels, 60]
        parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(1 << log_degree, bits))
        # SEAL's own table of secure parameters ends at N = 2^15.
        context = sealapi.SEALContext(parameters, True, sealapi.SEC_LEVEL_TYPE.NONE)
        generator, public = sealapi.KeyGenerator(context), sealapi.PublicKey()
        self.relinearization, self.rotation = sealapi.RelinKeys(), sealapi.GaloisKeys()
        generator.create_public_key(public)
        generator.create_relin_keys(self.relinearization)
        generator.create_galois_keys([3], self.rotation)  # the automorphism of one step
        self.encoder, self.evaluator = sealapi.CKKSEncoder(context), sealapi.Evaluator(context)
        self.encryptor = sealapi.Encryptor(context, public)
        self.decryptor = sealapi.Decryptor(context, generator.secret_key())

    def native(self, values: Values) -> Any:
        return values.tolist()

    def encrypt(self, values: Any) -> Any:
        plain, result = self.api.Plaintext(), self.api.Ciphertext()
        self.encoder.encode(values, 2.0**SCALE_BITS, plain)
        self.encryptor.encrypt(plain, result)
        return result

    def decrypt(self, ciphertext: Any) -> Iterable[float]:
        plain = self.api.Plaintext()
        self.decryptor.decrypt(ciphertext, plain)
        values: list[float] = self.encoder.decode_double(plain)
        return values

    def multiply(self, a: Any, b: Any) -> Any:
        result = self.api.Ciphertext()
        self.evaluator.multiply(a, b, result)
        self.evaluator.relinearize_inplace(result, self.relinearization)
        self.evaluator.rescale_to_next_inplace(result)
        return result

    def rotate(self, a: Any) -> Any:
        result = self.api.Ciphertext()
        self.evaluator.rotate_vector(a, 1, self.rotation, result)
        return result

    def bootstrap(self, a: Any) -> Any:
        raise SystemExit("SEAL has no bootstrap")


class OpenFhe:
    def __init__(self, log_degree: int, levels: int | None) -> None:
        import openfhe

        parameters, budget = openfhe.CCParamsCKKSRNS(), [3, 3]
        parameters.SetSecurityLevel(openfhe.HEStd_128_classic)
        parameters.SetRingDim(1 << log_degree)
        parameters.SetScalingTechnique(openfhe.FIXEDMANUAL)
        if levels is None:
            depth = 2 + openfhe.CryptoContext.GetBootstrapDepth(budget, openfhe.SPARSE_ENCAPSULATED)
            parameters.SetSecretKeyDist(openfhe.SPARSE_ENCAPSULATED)
        else:
            depth = levels
        parameters.SetMultiplicativeDepth(depth)
        parameters.SetFirstModSize(60 if levels is None else BASE_BITS)
        parameters.SetScalingModSize(55 if levels is None else SCALE_BITS)
        parameters.SetNumLargeDigits(2 if log_degree == 16 and levels else 3)
        self.context = openfhe.GenCryptoContext(parameters)
        for feature in ("PKE", "KEYSWITCH", "LEVELEDSHE", "ADVANCEDSHE", "FHE"):
            self.context.Enable(getattr(openfhe.PKESchemeFeature, feature))
        self.keys = self.context.KeyGen()
        self.context.EvalMultKeyGen(self.keys.secretKey)
        self.context.EvalRotateKeyGen(self.keys.secretKey, [1])
        self.levels_used = depth - 1 if levels is None else 0
        if levels is None:
            self.context.EvalBootstrapSetup(budget, [0, 0], 1 << (log_degree - 1))
            self.context.EvalBootstrapKeyGen(self.keys.secretKey, 1 << (log_degree - 1))

    def native(self, values: Values) -> Any:
        return values.tolist()

    def encrypt(self, values: Any) -> Any:
        plain = self.context.MakeCKKSPackedPlaintext(values, 1, self.levels_used)
        return self.context.Encrypt(self.keys.publicKey, plain)

    def decrypt(self, ciphertext: Any) -> Iterable[float]:
        values: list[float] = self.context.Decrypt(ciphertext, self.keys.secretKey).GetRealPackedValue()
        return values

    def multiply(self, a: Any, b: Any) -> Any:
        result = self.context.EvalMult(a, b)
        self.context.RescaleInPlace(result)
        return result

    def rotate(self, a: Any) -> Any:
        return self.context.EvalRotate(a, 1)

    def bootstrap(self, a: Any) -> Any:
        return self.context.EvalBootstrap(a)


class Floats(ctypes.Structure):
    _fields_ = (("data", ctypes.POINTER(ctypes.c_float)), ("length", ctypes.c_ulong))


def counted(integers: list[int]) -> tuple[Any, int]:
    return (ctypes.c_int * len(integers))(*integers), len(integers)


class Lattigo:
    """The shared library inside Orion, called directly: Orion's own wrapper needs PyTorch, and only adds time."""

    def __init__(self, log_degree: int, levels: int | None) -> None:
        package = importlib.util.find_spec("orion")
        if package is None or package.origin is None:
            raise SystemExit("orion-fhe is not installed")
        self.api = ctypes.CDLL(str(next(Path(package.origin).parent.glob("backend/lattigo/lattigo-*.so"))))
        self.api.Decode.restype = Floats
        self.level, self.slots = levels or 0, 1 << (log_degree - 1)
        chain = counted([BASE_BITS, *[SCALE_BITS] * (levels or 5)])
        auxiliary = counted([60] * (7 if log_degree == 16 else 4))
        weight = (2 << log_degree) // 3
        self.api.NewScheme(log_degree, *chain, *auxiliary, SCALE_BITS, weight, b"standard", b"", b"none")
        keys = ["NewKeyGenerator", "GenerateSecretKey", "GeneratePublicKey", "GenerateRelinearizationKey"]
        for step in [*keys, "GenerateEvaluationKeys", "NewEncoder", "NewEncryptor", "NewDecryptor", "NewEvaluator"]:
            getattr(self.api, step)()
        if levels is None:
            self.api.NewBootstrapper(*counted([61] * 7), self.slots)

    def native(self, values: Values) -> Any:
        return np.ctypeslib.as_ctypes(values.astype(np.float32))

    def encrypt(self, values: Any) -> Any:
        plain = self.api.Encode(values, len(values), self.level, ctypes.c_ulong(1 << SCALE_BITS))
        result = self.api.Encrypt(plain)
        self.api.DeletePlaintext(plain)
        return Handle(self.api, result)

    def decrypt(self, ciphertext: Any) -> Iterable[float]:
        plain = self.api.Decrypt(ciphertext.number)
        floats = self.api.Decode(plain)
        self.api.DeletePlaintext(plain)
        return np.ctypeslib.as_array(floats.data, (floats.length,))

    def multiply(self, a: Any, b: Any) -> Any:
        return Handle(self.api, self.api.Rescale(self.api.MulRelinCiphertextNew(a.number, b.number)))

    def rotate(self, a: Any) -> Any:
        return Handle(self.api, self.api.RotateNew(a.number, 1))

    def bootstrap(self, a: Any) -> Any:
        return Handle(self.api, self.api.Bootstrap(a.number, self.slots))


class Handle:
    """A ciphertext on Lattigo's heap."""

    def __init__(self, api: ctypes.CDLL, number: int) -> None:
        self.api, self.number = api, number

    def __del__(self) -> None:
        self.api.DeleteCiphertext(self.number)


LIBRARIES: dict[str, Callable[[int, int | None], Library]] = {"seal": Seal, "openfhe": OpenFhe, "lattigo": Lattigo}


def main() -> None:
    name, log_degree, levels = sys.argv[1:]
    library = LIBRARIES[name](int(log_degree), None if levels == "bootstrap" else int(levels))
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1 << (int(log_degree) - 1)))
    native = library.native(x)
    a, b = library.encrypt(native), library.encrypt(library.native(y))
    operations: dict[str, tuple[Callable[[], Any], Values]] = {
        "multiply": (lambda: library.multiply(a, b), x * y),
        "rotate": (lambda: library.rotate(a), np.roll(x, -1)),
        "encrypt": (lambda: library.encrypt(native), x),
        "decrypt": (lambda: library.decrypt(a), x),
        "bootstrap": (lambda: library.bootstrap(a), x),
    }
    for request in map(str.strip, sys.stdin):
        operation, expected = operations[request]
        start = time.perf_counter()
        result = operation()
        seconds = time.perf_counter() - start
        found = np.asarray(result if request == "decrypt" else library.decrypt(result))
        print("result", seconds, np.abs(found - expected).max(), flush=True)


if __name__ == "__main__":
    main()
