"""Training and tuning on a real Ray cluster on this host: a head that runs no jobs, and two worker nodes."""

import socket
import threading

import numpy as np
import pytest

from clausewright import ClausewrightError, register_host_view
from clausewright.trainer import executors, train, tune
from clausewright.trainer.checkpoints import Checkpoints
from support.training import model_bytes, small_digits, small_recipe

pytestmark = pytest.mark.xdist_group("ray")

NODE = {"node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20, "memory": 2 << 30}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray's head asks cloud metadata services where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        from ray.cluster_utils import Cluster

        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        head = NODE | {"num_cpus": 0, "num_gpus": 0, "include_dashboard": False, "_system_config": quick}
        started = Cluster(initialize_head=True, head_node_args=head)
        for _ in range(2):
            started.add_node(num_cpus=1, num_gpus=0, **NODE)
        yield started
        started.shutdown()


def test_a_cluster_gives_the_local_model_even_with_a_view_that_only_this_process_knows(cluster, tmp_path):
    register_host_view("odd-pixels", lambda images: np.moveaxis(images, 3, 1) % 2 == 1)
    recipe = small_recipe()
    recipe["specialist"].append({"view": "odd-pixels", "window": 3})
    remote = train(small_digits(), recipe, ray=cluster.address).model
    assert model_bytes(remote, tmp_path) == model_bytes(train(small_digits(), recipe).model, tmp_path)


def test_a_cluster_gives_the_local_study(cluster, tmp_path):
    options = {"trials": 14, "epochs": 3, "clauses_per_class": 6}
    remote = tune(small_digits(), output=tmp_path / "remote.toml", ray=cluster.address, **options)
    local = tune(small_digits(), output=tmp_path / "local.toml", **options)
    assert remote.specialists == local.specialists and local.specialists[0].pruned


def test_what_a_cluster_cannot_do_is_refused(cluster):
    with pytest.raises(ClausewrightError, match="no node of the Ray cluster has one"):
        train(small_digits(), small_recipe(), ray=cluster.address, device="cuda")
    with pytest.raises(ClausewrightError, match=r"the largest node has 2\.1 GB free"):
        train(small_digits(), "thermometer", ray=cluster.address, clauses_per_class=200_000)


def test_a_node_that_is_killed_mid_run_changes_nothing(cluster, tmp_path, monkeypatch):
    run_on_node, save, attempt = (
        executors._run_on_node,
        Checkpoints.save,
        executors.RayExecutor._attempt,
    )
    saved, resumed_from, once = {}, [], threading.Lock()

    def slowly_with_checkpoints(*arguments):
        import time

        from clausewright.trainer import job

        job.CHECKPOINT_SECONDS = 0
        for event in run_on_node(*arguments):
            yield event
            time.sleep(0.05)

    def save_then_kill(self, job, checkpoint):
        save(self, job, checkpoint)
        saved[job.recipe.name] = checkpoint.epochs
        both_nodes_busy = sum(epochs < 40 for epochs in saved.values()) == 2
        if both_nodes_busy and once.acquire(blocking=False):
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)

    def noting(self, job, resume):
        resumed_from.append(resume().epochs if resume() else 0)
        return attempt(self, job, resume)

    recipe = small_recipe(epochs=40)
    expected = model_bytes(train(small_digits(), recipe).model, tmp_path)
    monkeypatch.setattr(executors, "_run_on_node", slowly_with_checkpoints)
    monkeypatch.setattr(executors.RayExecutor, "_attempt", noting)
    monkeypatch.setattr(Checkpoints, "save", save_then_kill)
    train(small_digits(), recipe, ray=cluster.address, output=tmp_path / "m")
    assert len(cluster.worker_nodes) == 1 and any(0 < epochs < 40 for epochs in resumed_from)
    assert (tmp_path / "m").read_bytes() == expected


def test_an_address_where_nothing_listens_fails_at_once():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ClausewrightError, match=r"cannot reach a Ray cluster at 127.0.0.1:\d+: Connection refused"):
            train(small_digits(), small_recipe(), ray=f"127.0.0.1:{ours.getsockname()[1]}")
