"""A client for `comte serve`."""

from datetime import timedelta
from typing import Any

from . import _native
from ._arguments import Path, expect, optional_whole, real
from ._errors import FileError, InputError
from ._program import ClientSpec, Encrypted, encrypted
from ._session import keys_or_file
from ._waiting import wait_for
from .ckks import EvaluationKeys

_WAITING = "waiting for the server"


class Remote:
    """A model that `comte serve` runs. It handles no secret key, and threads may share it.

    Connecting fetches the model's client part, and checks the security of its parameters. It then stays with that
    version of the model. A pickle holds the token, and connects again when it is loaded.

    Args:
        url: The server's address, such as `"http://127.0.0.1:8417"`, followed by `/models/NAME` if it has several.
        token: Its bearer token.
        ca_file: Certificate authorities in PEM, to trust in place of the public ones.
        timeout: The most seconds for one request, and to wait for a busy server.
        allow_insecure: Accepts parameters without security, under which the server can read the inputs. For tests.
        max_client_spec_bytes: The largest client part to download; 256 MiB by default.
        max_key_bytes: The most that the server may ask for in keys; 16 GiB by default.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: Path | None = None,
        timeout: float = 3600,
        allow_insecure: bool = False,
        max_client_spec_bytes: int | None = None,
        max_key_bytes: int | None = None,
    ) -> None:
        if not real(timeout, "timeout") > 0:
            raise InputError(f"timeout is {timeout}; give a number of seconds above 0")
        connection = {
            "token": None if token is None else expect(token, str, "give the token as text"),
            "ca_certificates": None if ca_file is None else _certificates(ca_file),
            "timeout": timedelta(seconds=min(float(timeout), 1e9)),
            "allow_insecure": bool(allow_insecure),
            "max_client_spec_bytes": optional_whole(max_client_spec_bytes, "max_client_spec_bytes", 2**63),
            "max_key_bytes": optional_whole(max_key_bytes, "max_key_bytes", 2**63),
        }
        self.__setstate__((expect(url, str, "give the server's address"), connection))

    def client_spec(self) -> ClientSpec:
        """The model's client part, from which to make a `Client`."""
        return ClientSpec._of(self._handle.client_spec())

    def upload_keys(self, keys: EvaluationKeys | Path) -> str:
        """Gives the server evaluation keys or master keys, or their file, unless it has them.

        Returns:
            Their id. Whoever knows it can have the server use or delete them, so keep it private.
        """
        source = keys_or_file(keys)
        return wait_for("uploading keys", lambda _: self._handle.upload_keys(source))

    def run(self, key_id: str, inputs: Encrypted | str, *more: Encrypted | str) -> Encrypted:
        """Runs the model on one sample, waiting while the server is busy.

        Each argument is encrypted inputs, or the name of some that are stored on the server. Together they must be all
        of the model's inputs, as for `Server.run`. Stored ones stay on the server's device between requests.

        Raises:
            KeysError: The server no longer has the keys. Upload them again.
            InputError: Nothing is stored under one of the names, or it does not suit the model.
        """
        key_id, parts = _id(key_id), _parts(inputs, *more)
        return Encrypted._of(wait_for(_WAITING, lambda _: self._handle.run(key_id, parts)))

    def run_into(self, key_id: str, inputs: Encrypted | str, *more: Encrypted | str, name: str) -> None:
        """As `run`, but the server stores the results under `name`, in place of whatever had that name.

        The name may be that of one of the inputs, as for a running total. Requests that store under one name take
        turns, so none is lost. After Ctrl-C or a broken connection, the results may or may not have been stored.
        """
        key_id, parts, name = _id(key_id), _parts(inputs, *more), _name(name)
        wait_for(_WAITING, lambda _: self._handle.run_into(key_id, parts, name))

    def upload_data(self, key_id: str, name: str, inputs: Encrypted) -> None:
        """Stores inputs on the server, in place of whatever had this name.

        A name is any printable text of up to 80 bytes, and is not secret from the server.
        """
        key_id, name, handle = _id(key_id), _name(name), encrypted(inputs)
        wait_for("uploading data", lambda _: self._handle.upload_data(key_id, name, handle))

    def download_data(self, key_id: str, name: str) -> Encrypted:
        """Fetches stored inputs or results.

        Raises:
            InputError: Nothing is stored under this name.
        """
        key_id, name = _id(key_id), _name(name)
        return Encrypted._of(wait_for(_WAITING, lambda _: self._handle.download_data(key_id, name)))

    def list_data(self, key_id: str) -> list[str]:
        """The names of all that is stored under a set of keys, in order."""
        key_id = _id(key_id)
        return wait_for(_WAITING, lambda _: self._handle.list_data(key_id))

    def delete_data(self, key_id: str, name: str) -> None:
        """Has the server forget stored inputs or results.

        Raises:
            InputError: Nothing is stored under this name.
        """
        key_id, name = _id(key_id), _name(name)
        wait_for(_WAITING, lambda _: self._handle.delete_data(key_id, name))

    def delete_keys(self, key_id: str) -> None:
        """Has the server forget a set of keys, and all the data that is stored under it."""
        key_id = _id(key_id)
        wait_for(_WAITING, lambda _: self._handle.delete_keys(key_id))

    def __getstate__(self) -> tuple[str, dict[str, Any]]:
        return self._address

    def __setstate__(self, address: tuple[str, dict[str, Any]]) -> None:
        self._address: tuple[str, dict[str, Any]] = address
        self._handle: _native.Remote = wait_for("connecting", lambda _: _native.Remote(*address))

    def __repr__(self) -> str:
        return f"<comte.Remote {self._address[0]}>"


def _id(key_id: object) -> str:
    return expect(key_id, str, "give what upload_keys returned")


def _name(name: object) -> str:
    text = expect(name, str, "give the name of stored data as text")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"the name {text!r} is not valid Unicode; give another")
    return text


def _parts(*inputs: object) -> list[_native.Encrypted | str]:
    return [_name(part) if isinstance(part, str) else encrypted(part) for part in inputs]


def _certificates(path: Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError as error:
        raise FileError(f"{path}: cannot read it: {error.strerror}; check the path and its permissions") from None
