"""What the tests share. They run against the installed package, mostly on small insecure rings."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import comte

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("comte")


def uniform(shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def compiled(body, shape=4, bounds=(-1, 1), **options):
    """The program of a function of one argument, `x`."""
    return comte.function(x=comte.Tensor(shape, bounds))(body).compile(**{"insecure_ring": 7} | options)


def session(program):
    client = comte.Client(program.client_spec())
    return client, comte.Server(program, client.evaluation_keys(), "cpu")


def run_encrypted(program, *inputs, **named):
    client, server = session(program)
    return client.decrypt(server.run(client.encrypt(*inputs, **named)))


def assert_close(found, expected, tolerance):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def refused(kind, words):
    return pytest.raises(kind, match=re.escape(words))


def command(*arguments):
    """The standard output of the installed command, which must succeed."""
    ended = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def script(text):
    """The standard output of a new interpreter, which must succeed."""
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(text)], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def python_blocks(page, heading=None):
    """The Python examples of a page, or of one of its sections."""
    text = (ROOT / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
