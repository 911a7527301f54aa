"""Run models on encrypted data with CKKS homomorphic encryption, on GPUs and CPUs.

A traced function, an ONNX model, a PyTorch module or a scikit-learn pipeline compiles to a `Program`. A `Client` holds
the secret key and encrypts; a `Server` runs the program without it.

>>> import comte
>>> @comte.function(x=comte.Tensor(4, bounds=(-5, 5)))
... def mean_square(x):
...     return (x * x).mean()
>>> program = mean_square.compile()
>>> client = comte.Client(program.client_spec())
>>> server = comte.Server(program, client.evaluation_keys())
>>> round(float(client.decrypt(server.run(client.encrypt([1, 2, 3, 4])))), 1)
7.5

`comte.ckks` offers the scheme one operation at a time, and `comte.ray` runs a program on many machines.
"""

import importlib
import sys
from typing import TYPE_CHECKING

from . import _native, ckks
from ._accuracy import AccuracyWarning
from ._compiling import Options
from ._device import Device
from ._errors import (
    DeviceError,
    Error,
    FileError,
    FormatError,
    InputError,
    KeysError,
    OutOfMemoryError,
    ParameterError,
    RangeError,
    RemoteError,
    UnsupportedError,
)
from ._functions import (
    average_pool,
    conv,
    elementwise,
    erf,
    gelu,
    leaky_relu,
    max_pool,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from ._importing import from_onnx, from_torch
from ._insecure import InsecureWarning
from ._ports import Port
from ._program import ClientSpec, Encrypted, Program
from ._remote import Remote
from ._report import Operation, Report
from ._session import Client, Resident, Server
from ._sklearn import from_sklearn
from ._stored import load
from ._traced import Traced
from ._tracing import Function, Tensor, function
from ._waiting import show_progress
from .ckks import EvaluationKeys, PublicKey, SecretKey

__version__: str = _native.VERSION
__all__ = ["function", "Function", "Tensor", "Traced", "from_onnx", "from_torch", "from_sklearn", "Options"]
__all__ += ["sigmoid", "relu", "leaky_relu", "gelu", "silu", "softplus", "erf", "softmax", "elementwise"]
__all__ += ["conv", "average_pool", "max_pool"]
__all__ += ["Program", "Report", "Operation", "ClientSpec", "Port", "Encrypted", "Client", "Server", "Remote", "Device"]
__all__ += ["Resident", "SecretKey", "PublicKey", "EvaluationKeys", "ckks", "load", "show_progress"]
__all__ += ["Error", "InputError", "RangeError", "UnsupportedError", "ParameterError", "KeysError", "FormatError"]
__all__ += ["FileError", "DeviceError", "OutOfMemoryError", "RemoteError", "InsecureWarning", "AccuracyWarning"]

_native.search_packages([folder for folder in sys.path if isinstance(folder, str) and folder.endswith("-packages")])

# Tracebacks and pickles name a class by its module, which must be one that lasts.
for _module in (ckks, sys.modules[__name__]):
    for _name in _module.__all__:
        if getattr(getattr(_module, _name), "__module__", "") not in ("", ckks.__name__):
            getattr(_module, _name).__module__ = _module.__name__

if TYPE_CHECKING:
    from . import ray as ray
else:

    def __getattr__(name: str) -> object:
        if name == "ray":
            return importlib.import_module("comte.ray")
        raise AttributeError(f"module 'comte' has no attribute {name!r}")
