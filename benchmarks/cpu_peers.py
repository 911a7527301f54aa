#!/usr/bin/env python3
"""Times Comte's CPU back end against SEAL, OpenFHE and Lattigo, on one thread each.

Every library runs in a process of its own, and they take turns, so that a machine's drift affects all alike. A figure
is the median wall time of the rounds after a warm-up, and every timed result is decrypted and checked. The peers are
installed from their pip packages on first use, which needs Linux on x86-64 with Python 3.10 and 3.11. The bootstraps
take about ten minutes and 16 GiB.
"""

import argparse
import json
import math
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


@dataclass(frozen=True)
class Figure:
    seconds: float
    worst_bits: float


# The figures of libraries that took turns with one another, by name. Times compare only within one.
Contest = dict[str, Figure]


@dataclass
class Worker:
    name: str
    process: "subprocess.Popen[str]"

    def time(self, operation: str) -> Figure:
        assert self.process.stdin and self.process.stdout
        print(operation, file=self.process.stdin, flush=True)
        reply = next((line for line in self.process.stdout if line.startswith("result ")), None)
        if reply is None:
            raise SystemExit(f"error: {self.name} stopped during {operation}, with status {self.process.wait()}")
        seconds, error = map(float, reply.split()[1:])
        if not error < TOLERANCE:
            raise SystemExit(f"error: {self.name}'s {operation} is off by {error}, so it gives no figure")
        return Figure(seconds, -math.log2(max(error, sys.float_info.epsilon)))


@contextmanager
def started(name: str, command: list[str]) -> Iterator[Worker]:
    pipe, environment = subprocess.PIPE, os.environ | ONE_THREAD
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        try:
            yield Worker(name, process)
        finally:
            process.kill()


def contest(workers: list[Worker], operation: str, rounds: int) -> Contest:
    """Each worker's median time and worst precision."""
    turns = [[worker.time(operation) for worker in workers] for _ in range(1 + rounds)]
    return {
        worker.name: Figure(statistics.median(run.seconds for run in runs), min(run.worst_bits for run in runs))
        for worker, runs in zip(workers, zip(*turns[1:], strict=True), strict=True)
    }


def small_operations(commands: dict[str, list[str]], operations: list[str]) -> Iterator[tuple[str, Contest]]:
    for log_degree, levels in LEVELS.items():
        with ExitStack() as stack:
            shape = [str(log_degree), str(levels)]
            workers = [stack.enter_context(started(name, command + shape)) for name, command in commands.items()]
            for worker in workers:
                worker.time("decrypt")  # so that no set-up runs beside a timed call
            for operation in operations:
                yield f"{operation}/{log_degree}", contest(workers, operation, rounds=11)


def bootstraps(commands: dict[str, list[str]]) -> list[Contest]:
    """One peer at a time is in memory, so each has a contest of its own with Comte."""
    shape, contests = ["16", "bootstrap"], []
    with started("Comte", commands["Comte"] + shape) as comte:
        for name in (peer.name for peer in PEERS if peer.bootstraps):
            with started(name, commands[name] + shape) as peer:
                contests.append(contest([comte, peer], "bootstrap", rounds=3))
        status = Path(f"/proc/{comte.process.pid}/status").read_text()
        note(f"bootstrap: Comte's process peaked at {int(status.split('VmHWM:')[1].split()[0]) / 2**20:.2f} GiB")
    return contests


def report(name: str, contests: list[Contest], as_json: bool) -> None:
    """Prints every figure, and the smallest ratio of a peer's time to Comte's in the same contest."""
    pairs = [(peer, figures[peer], figures["Comte"]) for figures in contests for peer in figures if peer != "Comte"]
    peer, theirs, ours = min(pairs, key=lambda pair: pair[1].seconds / pair[2].seconds)
    show = note if as_json else print
    for figures in contests:
        cells = (f"{who} {1000 * got.seconds:8.1f} ms, {got.worst_bits:4.1f} bits" for who, got in figures.items())
        show(f"{name:13}{';  '.join(cells)}")
    show(f"{name:13}{theirs.seconds / ours.seconds:.1f} times as fast as {peer}")
    if as_json:
        times = {"comte_seconds": ours.seconds, "peer": peer, "peer_seconds": theirs.seconds}
        bits = {"Comte": ours.worst_bits} | {who: got.worst_bits for who, got, _ in pairs}
        print(json.dumps({"name": name, **times, "worst_bits": bits}))
    sys.stdout.flush()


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
        for name, figures in small_operations(commands, small):
            report(name, [figures], arguments.json)
    if "bootstrap" in operations:
        report("bootstrap/16", bootstraps(commands), arguments.json)


if __name__ == "__main__":
    main()
