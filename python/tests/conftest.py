import pytest

from support import compiled, session


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def square():
    """A program that squares four numbers in [-5, 5], with a client and a server."""
    program = compiled(lambda x: x * x, bounds=(-5, 5))
    return program, *session(program)


@pytest.fixture(scope="session")
def deep():
    """A program for x^16, with a bootstrap on the way."""
    return compiled(lambda x: x**16, max_depth=2, target_error=1e-2)
