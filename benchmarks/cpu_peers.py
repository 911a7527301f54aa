#!/usr/bin/env python3
"""Times Comte's CPU back end against SEAL, OpenFHE and Lattigo, on one thread each.

Every library runs in a process of its own, and they take turns, so that a machine's drift affects all alike. A figure
is the median wall time of the rounds after a warm-up, and every timed result is decrypted and checked. The peers are
installed from their pip packages on first use, which needs Linux on x86-64 with Python 3.10 and 3.11. The bootstraps
take about ten minutes and 16 GiB.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OPERATIONS = ("multiply", "rotate", "encrypt", "decrypt", "bootstrap")
LEVELS = {15: 14, 16: 24}
ONE_THREAD = {"RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "GOMAXPROCS": "1"}
# Loose enough for every library's own precision; a wrong result is off by about 1.
TOLERANCE = 1e-2


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    python: str
    bootstraps: bool


PEERS = (
    Peer("SEAL", "tenseal==0.3.18", "3.11", bootstraps=False),
    Peer("OpenFHE", "openfhe==1.6.1.0.22.4", "3.10", bootstraps=True),
    Peer("Lattigo", "orion-fhe==1.0.2", "3.10", bootstraps=True),
)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def find_python(version: str) -> str:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in [shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")]:
        if (
            candidate
            and subprocess.run([candidate, "-c", "import venv"], capture_output=True, check=False).returncode == 0
        ):
            return str(candidate)
    raise SystemExit(f"error: a peer needs Python {version}; put python{version} on the PATH")


def install(peer: Peer, folder: Path) -> list[str]:
    """The command of a peer's worker."""
    home = folder / peer.package.replace("==", "-")
    python = str(home / "bin" / "python")
    if not (home / "installed").exists():
        note(f"installing {peer.package} in {home}")
        subprocess.run([find_python(peer.python), "-m", "venv", home], check=True)
        options = ["--quiet", "--disable-pip-version-check", "--no-deps"]
        subprocess.run([python, "-m", "pip", "install", *options, "numpy", peer.package], stdout=sys.stderr, check=True)
        (home / "installed").touch()
    return [python, str(Path(__file__).with_name("cpu_peer_worker.py")), peer.name.lower()]


def build_comte() -> list[str]:
    """The command of Comte's worker."""
    command = [
        "cargo",
        "build",
        "--release",
        "--package",
        "comte",
        "--bench",
        "peer",
        "--message-format=json-render-diagnostics",
    ]
    messages = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [path for message in messages if (path := json.loads(message).get("executable"))][-1:]


@dataclass
class Worker:
    name: str
    process: "subprocess.Popen[str]"

    def time(self, operation: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(operation, file=self.process.stdin, flush=True)
        reply = next((line for line in self.process.stdout if line.startswith("result ")), None)
        if reply is None:
            raise SystemExit(f"error: {self.name} stopped during {operation}, with status {self.process.wait()}")
        seconds, error = map(float, reply.split()[1:])
        if not error < TOLERANCE:
            raise SystemExit(f"error: {self.name}'s {operation} is off by {error}, so it gives no figure")
        return seconds


@contextmanager
def started(name: str, command: list[str]) -> Iterator[Worker]:
    pipe, environment = subprocess.PIPE, os.environ | ONE_THREAD
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        try:
            yield Worker(name, process)
        finally:
            process.kill()


def medians(workers: list[Worker], operation: str, rounds: int) -> dict[str, float]:
    times = [[worker.time(operation) for worker in workers] for _ in range(1 + rounds)]
    return {worker.name: statistics.median(row[index] for row in times[1:]) for index, worker in enumerate(workers)}


def small_operations(commands: dict[str, list[str]], operations: list[str]) -> Iterator[tuple[str, dict[str, float]]]:
    for log_degree, levels in LEVELS.items():
        with ExitStack() as stack:
            shape = [str(log_degree), str(levels)]
            workers = [stack.enter_context(started(name, command + shape)) for name, command in commands.items()]
            for worker in workers:
                worker.time("decrypt")  # so that no set-up runs beside a timed call
            for operation in operations:
                yield f"{operation}/{log_degree}", medians(workers, operation, rounds=11)


def bootstraps(commands: dict[str, list[str]]) -> dict[str, float]:
    """One peer at a time is in memory. Comte's figure is from its turns with the fastest."""
    shape, contests = ["16", "bootstrap"], {}
    with started("Comte", commands["Comte"] + shape) as comte:
        for name in (peer.name for peer in PEERS if peer.bootstraps):
            with started(name, commands[name] + shape) as peer:
                contests[name] = medians([peer, comte], "bootstrap", rounds=3)
            note(f"bootstrap: {contests[name]}")
        status = Path(f"/proc/{comte.process.pid}/status").read_text()
        note(f"bootstrap: Comte's process peaked at {int(status.split('VmHWM:')[1].split()[0]) / 2**20:.2f} GiB")
    peers = {name: contest[name] for name, contest in contests.items()}
    return {"Comte": contests[min(peers, key=peers.__getitem__)]["Comte"], **peers}


def report(name: str, seconds: dict[str, float], as_json: bool) -> None:
    peer = min((library for library in seconds if library != "Comte"), key=seconds.__getitem__)
    figures = "  ".join(f"{library} {1000 * value:8.1f} ms" for library, value in seconds.items())
    line = f"{name:13}{figures}  {seconds[peer] / seconds['Comte']:5.1f} times as fast as {peer}"
    if as_json:
        note(line)
        line = json.dumps(
            {"name": name, "comte_seconds": seconds["Comte"], "peer": peer, "peer_seconds": seconds[peer]}
        )
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", metavar="OPERATION", help=f"{', '.join(OPERATIONS)}; all by default")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--peers", type=Path, default=ROOT / "target" / "peers", help="where the peers are installed")
    arguments = parser.parse_args()
    operations = arguments.operations or OPERATIONS
    if unknown := [operation for operation in operations if operation not in OPERATIONS]:
        parser.error(f"no operation is called {unknown[0]}; choose from {', '.join(OPERATIONS)}")
    try:
        commands = {"Comte": build_comte()} | {peer.name: install(peer, arguments.peers) for peer in PEERS}
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        raise SystemExit(f"error: setting up failed: {error}") from error
    if small := [operation for operation in operations if operation != "bootstrap"]:
        for name, seconds in small_operations(commands, small):
            report(name, seconds, arguments.json)
    if "bootstrap" in operations:
        report("bootstrap/16", bootstraps(commands), arguments.json)


if __name__ == "__main__":
    main()
