"""Starting a scheduler on the workers that suit a device: threads, processes or Ray actors."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from stream_lscd.executors.executor import TaskExecutor
from stream_lscd.executors.processes import count_available_processes, open_process_executor
from stream_lscd.executors.ray_cluster import RayCluster
from stream_lscd.executors.threads import limit_process_threads, open_thread_executor
from stream_lscd.inference.scheduler import InferenceScheduler
from stream_lscd.models.devices import DEVICE_PROFILES, count_model_workers, resolve_device

# Takes a device name, and returns an object with `capabilities` and the models that requests use.
type ModelLoader = Callable[[str], Any]


def open_model_executor(
    load_models: ModelLoader, device: str, cluster: RayCluster | None = None
) -> AbstractContextManager[TaskExecutor[Any]]:
    """Return an executor whose context is the loaded models. `load_models` must be picklable."""
    if cluster:
        device = cluster.resolve_device(device)
        return cluster.open_executor(partial(_start_worker, load_models, device), device)
    resolved = resolve_device(device)
    worker_count = count_model_workers(resolved)
    if DEVICE_PROFILES[resolved.type].uses_processes and (process_count := count_available_processes()):
        return open_process_executor(partial(_start_worker, load_models, device), min(worker_count, process_count))
    return open_thread_executor(load_models(device), worker_count)


@contextmanager
def open_local_scheduler(models: Any) -> Iterator[InferenceScheduler]:
    """Yield a scheduler on threads, for `models` that are already loaded in this process."""
    with open_thread_executor(models, count_model_workers(resolve_device(models.capabilities.device_type))) as executor:
        yield InferenceScheduler(executor)


def _start_worker(load_models: ModelLoader, device: str) -> Any:
    limit_process_threads()
    return load_models(device)
