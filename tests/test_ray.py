import json
import os
import random
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from brokers import wait_until
from corpus import generate_records, read_all_results, write_jsonl
from serving import CLI_COMMAND

from benchmarks.isolated_ray import can_create_namespace, start_isolated_ray
from stream_lscd import LscdError, Results, Tracker
from stream_lscd.ingestion.batches import MIN_BYTES_PER_WORKER

WORKER_TITLE = "ray::_Worker"


@pytest.fixture(scope="module")
def ray():
    if not can_create_namespace():
        pytest.skip("Ray may start only in a network namespace, and none can be made here")
    with start_isolated_ray() as started:
        yield started


@pytest.fixture(scope="module")
def archive(tmp_path_factory, tiny_model):
    """Return run arguments for files large enough for two scanning workers, and a local run on them."""
    directory, rng, records = tmp_path_factory.mktemp("archive"), random.Random(0), generate_records(40, 42)
    filler = [
        {"time": record["time"], "text": f"{index} " + "Nothing here. " * 800} for index, record in enumerate(records)
    ]
    rng.shuffle(mixed := [*records, *filler, *records[:50], {"time": "soon", "text": "bank"}])
    (files := directory / "files").mkdir()
    write_jsonl(files / "large.jsonl", mixed[100:])
    for first in range(20):
        write_jsonl(files / f"small{first}.jsonl", mixed[first:100:20])
    (files / "days.csv").write_text("date,text\n02/03/2020,A bank in March.\n25/03/2020,Another bank.\n")
    assert (files / "large.jsonl").stat().st_size > 2 * MIN_BYTES_PER_WORKER
    (local := Tracker(directory / "local", targets="bank,garden", model=tiny_model)).run(files, close=True)
    return ["run", files, "--like", local.state, "--close", "--format", "jsonl"], local


def start_driver(ray, *arguments):
    command = [*ray.command_prefix, *CLI_COMMAND, *map(str, arguments), "--ray", ray.address]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def kill_processes(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def assert_stores_equal(state, local):
    assert read_all_results(Results(state)) == read_all_results(local)
    assert Results(state).status() | {"store": ""} == local.status() | {"store": ""}
    assert Results(state).rejects() == local.rejects() != []


def test_run_with_killed_workers_equals_local_run(ray, archive, tmp_path):
    command, local = archive
    driver = start_driver(ray, *command, "--state", tmp_path)
    kill_processes(wait_until(lambda: ray.find_pids(WORKER_TITLE))[:1])
    assert not Results(tmp_path).status()["periods"]["sealed"], "these workers should be scanning"
    first = driver.stdout.readline()
    wait_until(lambda: len(ray.find_pids(WORKER_TITLE)) == 2)
    kill_processes(ray.find_pids(WORKER_TITLE))
    rest, errors = driver.stdout.read(), driver.stderr.read()
    assert driver.wait() == 0 and "A Ray worker was lost" in errors
    assert list(map(json.loads, (first + rest).splitlines())) == local.scores()
    assert_stores_equal(tmp_path, local)
    wait_until(lambda: not ray.find_pids(WORKER_TITLE))


def test_killed_driver_releases_workers_and_resumes_without_ray(ray, archive, tmp_path):
    command, local = archive
    with start_driver(ray, *command, "--state", tmp_path, "--ray-workers", 1) as driver:
        driver.stdout.readline()
        assert len(ray.find_pids(WORKER_TITLE)) == 1
        driver.kill()
    wait_until(lambda: not ray.find_pids(WORKER_TITLE))
    assert Tracker(tmp_path).run().closed
    assert_stores_equal(tmp_path, local)


def test_task_errors_and_repeated_worker_deaths_are_reported(ray):
    script = f"""
import os
from stream_lscd.domain.errors import LscdError, ModelError
from stream_lscd.executors.ray_cluster import RayCluster

def raise_error(_):
    raise ModelError("no such model")

cluster = RayCluster({ray.address!r})
with cluster.open_connection():
    for task in (raise_error, lambda _: os._exit(1)):
        try:
            with cluster.open_executor(int, max_workers=1) as executor:
                executor.submit_task(task).result()
        except LscdError as error:
            print("Raised:", type(error).__name__, error)
"""
    process = subprocess.run([*ray.command_prefix, sys.executable, "-c", script], capture_output=True, text=True)
    task_error, worker_error = re.findall("Raised: (.*)", process.stdout)
    assert process.stderr.count("was lost") == 4
    assert task_error == "ModelError no such model" and "keep dying" in worker_error


def test_only_running_cluster_is_accepted(ray, create_tracker, tmp_path, monkeypatch):
    for address in ("local", "", "ray://127.0.0.1:1"):
        monkeypatch.setenv("RAY_ADDRESS", address or "local")
        for option in (address, "auto"):
            with pytest.raises(LscdError, match="running cluster's HOST:PORT"):
                create_tracker(ray=option)
    source = write_jsonl(tmp_path / "news.jsonl", generate_records(2))
    driver = start_driver(ray._replace(address="127.0.0.1:1"), "run", source, "--state", tmp_path / "new")
    assert "Cannot join" in driver.communicate()[1] and not (tmp_path / "new").exists()
