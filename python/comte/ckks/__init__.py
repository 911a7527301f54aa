"""The CKKS scheme, one operation at a time.

Levels and scales take care of themselves. Every ciphertext also carries public bounds, declared when it is encrypted
and followed through each operation, so a result that could overflow is an error and never a wrong number.

>>> from comte import ckks
>>> secret = ckks.SecretKey(ckks.Parameters(depth=2))
>>> evaluator = ckks.Evaluator(secret.evaluation_keys(rotations=[1]))
>>> x = evaluator.bind(secret.encrypt([1, 2, 3, 4], bounds=(-5, 5)))
>>> secret.decrypt(x**3 + x.rotate(1)).round(3).tolist()
[3.0, 11.0, 31.0, 65.0]
"""

from ._ciphertext import Ciphertext
from ._evaluator import Evaluator
from ._keys import EvaluationKeys, PublicKey, SecretKey
from ._parameters import Parameters
from ._plain import Matrix, Polynomial

__all__ = ["Parameters", "SecretKey", "PublicKey", "EvaluationKeys", "Evaluator", "Ciphertext", "Matrix", "Polynomial"]
