#!/usr/bin/env python3
"""Times `comte serve` and Python's `Server.run` on ResNet-20, against its evaluation alone.

The server and its clients share one machine, and talk over loopback. Every result is decrypted and checked against the
simulation, outside the timing. It needs the Python package, the benchmark data, 9 GB of disk and a GPU of 80 GB.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import comte

COMMAND = [sys.executable, "-m", "comte"]
NORMALISATION = ["--divide-by=255", "--mean=0.4914,0.4822,0.4465", "--std=0.2023,0.1994,0.2010"]
CLIENTS = 8
# The timed requests of each client.
REQUESTS = 15
# The benchmark's own bound on a logit's error.
TOLERANCE = 0.5


class Customer:
    """One secret key, its keys for a server in a file, and an encrypted image."""

    def __init__(self, program: comte.Program, image: NDArray[np.uint8], key_file: Path, master: bool) -> None:
        self.client, self.key_file = comte.Client(program.client_spec()), key_file
        (self.client.save_master_keys if master else self.client.save_evaluation_keys)(key_file)
        self.inputs = self.client.encrypt(image)
        self.expected = program.simulate(image)

    def connect(self, url: str, token: str) -> None:
        self.remote = comte.Remote(url, token=token)
        self.key_id = self.remote.upload_keys(self.key_file)

    def ask(self) -> comte.Encrypted:
        return self.remote.run(self.key_id, self.inputs)

    def check(self, result: comte.Encrypted) -> None:
        np.testing.assert_allclose(self.client.decrypt(result), self.expected, rtol=0, atol=TOLERANCE)

    def time(self, run: Callable[[], comte.Encrypted], count: int = REQUESTS) -> float:
        """The median seconds of a call."""
        times, results = [], []
        for _ in range(count):
            start = time.perf_counter()
            results.append(run())
            times.append(time.perf_counter() - start)
        for result in results:
            self.check(result)
        return statistics.median(times)


def command(*arguments: object) -> str:
    return subprocess.run([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True).stdout


def token(index: int) -> str:
    return f"the-token-of-client-{index}"


@contextmanager
def serving(model: Path, clients: int) -> Iterator[str]:
    """The address of a server."""
    tokens = model.with_name("clients.txt")
    tokens.write_text("".join(f"client{index} {token(index)}\n" for index in range(clients)))
    arguments = [*COMMAND, "serve", str(model), "--listen=127.0.0.1:0", f"--clients={tokens}"]
    with (
        model.with_name("log.txt").open("w") as log,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def seconds_for_each(customers: list[Customer], requests: int = REQUESTS) -> float:
    """The time for each request, when every customer sends its next as soon as it has an answer."""
    with ThreadPoolExecutor(len(customers)) as threads:
        start = time.perf_counter()
        results = list(threads.map(lambda customer: [customer.ask() for _ in range(requests)], customers))
        seconds = time.perf_counter() - start
    for customer, own in zip(customers, results, strict=True):
        for result in own:
            customer.check(result)
    return seconds / (len(customers) * requests)


def report(name: str, seconds: float, evaluation: float) -> None:
    beyond, share = 1e3 * (seconds - evaluation), 100 * evaluation / seconds
    print(f"{name:<46} {1e3 * seconds:8.1f} {beyond:8.1f} {share:6.1f} %", flush=True)


def time_in_process(program: comte.Program, customer: Customer) -> float:
    server = comte.Server(program, customer.key_file)
    server.run(customer.inputs)
    return customer.time(lambda: server.run(customer.inputs))


def time_service(model: Path, direct: Customer, customers: list[Customer], evaluation: float) -> None:
    with serving(model, len(customers) + 1) as url:
        for index, customer in enumerate([direct, *customers]):
            customer.connect(url, token(index))
        report("first request, evaluation keys", direct.time(direct.ask, 1), evaluation)
        firsts = [customer.time(customer.ask, 1) for customer in customers]
        report("first request, the server's first master keys", firsts[0], evaluation)
        report("first request, further master keys", statistics.median(firsts[1:]), evaluation)
        report("one client", direct.time(direct.ask), evaluation)
        report(f"{len(customers)} clients, each with its own keys", seconds_for_each(customers), evaluation)
        # The first batch waits for its plans.
        seconds_for_each([direct] * len(customers), requests=2)
        report(f"{len(customers)} clients with one key set", seconds_for_each([direct] * len(customers)), evaluation)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    data = parser.parse_args().data
    alone = json.loads(command("bench", "resnet20", "--data", data, "--limit", REQUESTS, "--json"))
    print(f"{alone['device']:<46} {'ms':>8} {'beyond':>8} {'rate':>8}")
    report("evaluation alone", alone["seconds"], alone["seconds"])
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.comte")
        calibration = ["--calibrate", data / "cifar10/calibration.npy"]
        command("compile", data / "resnet20/resnet20.onnx", *calibration, *NORMALISATION, "-o", model)
        program = comte.Program.load(model)
        images = np.load(data / "cifar10/images.npy")[: CLIENTS + 1, np.newaxis]

        def customer(index: int) -> Customer:
            return Customer(program, images[index], Path(folder, f"{index}.keys"), master=index > 0)

        with ThreadPoolExecutor() as threads:
            direct, *customers = threads.map(customer, range(CLIENTS + 1))
        report("Server.run", time_in_process(program, direct), alone["seconds"])
        time_service(model, direct, customers, alone["seconds"])


if __name__ == "__main__":
    main()
