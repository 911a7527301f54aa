"""A real Ray cluster of two nodes, on loopback."""

import itertools
import os
import signal

import numpy as np
import pytest

import comte
from support import assert_close, python_blocks, refused


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    # Without this file Ray asks the clouds' metadata services where it runs, even when it reports nothing.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Nor need it ask a name server about anything.
        patch.setenv("RES_OPTIONS", "attempts:0")
        import ray.cluster_utils

        # Otherwise Ray takes the machine's outward address, whichever it is given.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
        cluster = ray.cluster_utils.Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_gpus=0, node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True)
            ray.init(cluster.address, log_to_driver=False)
            yield ray
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def pool(ray, square):
    with comte.ray.Pool(square[0], square[1].evaluation_keys()) as pool:
        yield pool


def samples(count):
    return np.linspace(0, 5, 4 * count).reshape(count, 4)


def actors(pool):
    """Its actors, once all have started."""
    while pool._starting:
        pool._started(next(iter(pool._starting)))
    return list(pool._ready)


def doom(ray, actor, runs):
    """Has an actor's process killed in the middle of its work, after so many runs."""

    def arm(worker):
        run, count = worker._server.run, itertools.count()
        worker._server.run = lambda inputs: run(inputs) if next(count) < runs else os.kill(os.getpid(), signal.SIGKILL)

    ray.get(actor.__ray_call__.remote(arm))


def test_the_work_of_a_killed_actor_is_done_again_and_order_is_kept(ray, square, pool):
    client, x, victim = square[1], samples(40), actors(pool)[0]
    doom(ray, victim, runs=3)
    assert_close([client.decrypt(result) for result in pool.map(map(client.encrypt, x))], x * x, 1e-2)
    assert len(actors(pool)) == 2 and victim not in actors(pool)


def test_each_node_has_an_actor_and_the_one_shared_copy_of_program_and_keys(ray, pool):
    asked = [actor.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id()) for actor in actors(pool)]
    assert sorted(ray.get(asked)) == sorted(node["NodeID"] for node in ray.nodes())
    places = ray.experimental.get_object_locations([pool._job.keys])[pool._job.keys]
    assert sorted(places["node_ids"]) == sorted(ray.get(asked))


def test_an_endless_stream_is_read_only_a_little_ahead(square, pool):
    client, read = square[1], itertools.count()
    results = pool.map(client.encrypt([index % 5] * 4) for index in read)
    assert [round(client.decrypt(next(results))[0]) for _ in range(6)] == [0, 1, 4, 9, 16, 0]
    assert next(read) <= 6 + 4 * 2


def test_a_bad_input_raises_in_its_turn_and_the_pool_goes_on(square, pool):
    client = square[1]
    good, foreign = client.encrypt([2] * 4), comte.Client(client.spec).encrypt([2] * 4)
    for bad, kind, words in [
        (foreign, comte.KeysError, "input 1: "),
        (client.secret_key, comte.InputError, "Encrypted"),
    ]:
        results = pool.map([good, bad, good])
        assert_close(client.decrypt(next(results)), [4] * 4, 1e-2)
        with refused(kind, words):
            next(results)
    assert list(pool.map([])) == []


def test_actors_are_given_no_secret_key(square):
    program, client, _ = square
    for secret in (client, client.secret_key):
        with refused(comte.InputError, "never a secret key"):
            comte.ray.Pool(program, secret)


def test_keys_of_another_program_stop_the_pool(ray, square, deep):
    with pytest.raises(comte.KeysError):
        list(comte.ray.map(deep, square[1].evaluation_keys(), [square[1].encrypt([0] * 4)], actors=1))


def test_the_manuals_stream_and_its_dataset_whose_actor_is_killed_midway(ray, square, monkeypatch, tmp_path):
    killed = tmp_path / "killed"

    class Doomed(comte.ray._RowWorker):
        def __call__(self, row):
            if row["id"] == 5 and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(row)

    monkeypatch.setattr(comte.ray, "_RowWorker", Doomed)
    (program, client, _), x = square, samples(12)
    names = {"comte": comte, "program": program, "client": client, "samples": x}
    for example in python_blocks("docs/python.md", "Many machines"):
        exec(example, names)
    assert_close(names["outputs"], x * x, 1e-2)
    assert killed.exists() and [row["id"] for row in names["rows"]] == list(range(12))
    assert not ray.data.DataContext.get_current().execution_options.preserve_order
    assert_close([client.decrypt(comte.Encrypted.from_bytes(row["item"])) for row in names["rows"]], x * x, 1e-2)


def test_there_is_an_actor_for_each_gpu_or_else_for_each_share_of_cores():
    place = comte.ray._placement
    assert place([{"CPU": 8}, {"CPU": 64, "GPU": 8}, {"CPU": 16, "GPU": 1}], None) == (9, None)
    assert place([{}, {"CPU": 16}, {"CPU": 32}], None) == (3, 16)
    assert place([{"CPU": 16}], 4) == (4, 4)
    with refused(comte.DeviceError, "no GPU and no CPU"):
        place([{}], None)
