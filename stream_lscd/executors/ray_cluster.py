"""An executor on Ray actors. Actors hold only their context, so any of them can repeat any task."""

import logging
import os
import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from stream_lscd.domain.errors import SettingsError, WorkerError, import_optional_dependency
from stream_lscd.executors.executor import Task, TaskExecutor

# A CPU actor queues its next task. A GPU actor runs its tasks concurrently, to overlap tokenization.
_TASKS_PER_ACTOR = {"CPU": 2, "GPU": 4}
_CONNECT_TIMEOUT_SECONDS, _START_WARNING_SECONDS, _START_TIMEOUT_SECONDS = 5, 20, 900
# A task during which this many actors die is assumed to be the cause.
_MAX_ACTOR_DEATHS = 3
_logger = logging.getLogger(__name__)


class RayCluster:
    """An existing cluster that includes this machine. `worker_count` overrides the number of actors."""

    def __init__(self, address: str, worker_count: int | None = None) -> None:
        if address == "auto":
            address = os.environ.get("RAY_ADDRESS") or address
        # For "local" or an empty address, Ray would start a new cluster.
        if not re.fullmatch(r"auto|([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", str(address)):
            raise SettingsError(f"--ray is {address!r}; it must be a running cluster's HOST:PORT, or auto.")
        if worker_count is not None and not (isinstance(worker_count, int) and worker_count >= 1):
            raise SettingsError(f"--ray-workers is {worker_count!r}; it must be an integer of at least 1.")
        self._address, self._worker_count = address, worker_count

    @contextmanager
    def open_connection(self) -> Iterator[None]:
        """Connect to the cluster, unless the calling program has already initialized Ray."""
        self._ray = ray = import_optional_dependency("ray", "--ray, which works on Python 3.14 only,")
        if ray.is_initialized():
            yield
            return
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        try:
            if self._address != "auto":
                # Fail fast: Ray retries an unreachable address for many minutes.
                host, _, port = self._address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_SECONDS).close()
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, OverflowError, RuntimeError, ValueError) as error:
            raise WorkerError(f"Cannot join the Ray cluster at {self._address}: {error}") from error
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)
        try:
            yield
        finally:
            ray.shutdown()

    def resolve_device(self, device: str) -> str:
        """Return "cpu" or "cuda" for the value of --device."""
        if device not in ("auto", "cpu", "cuda"):
            raise SettingsError(f"--device is {device!r}; with --ray it must be auto, cpu or cuda.")
        if device == "auto":
            return "cuda" if self._ray.cluster_resources().get("GPU") else "cpu"
        return device

    @contextmanager
    def open_executor[Context](
        self, create_context: Callable[[], Context], device: str = "cpu", max_workers: int = 1 << 30
    ) -> Iterator[TaskExecutor[Context]]:
        """Start one actor per core or per GPU. Actors that do not fit join once resources are free."""
        resource = "GPU" if device == "cuda" else "CPU"
        actor_count = min(self._worker_count or int(self._ray.cluster_resources().get(resource, 0)), max_workers)
        if not actor_count:
            raise WorkerError(f"The Ray cluster has no {resource}. To wait for some, set --ray-workers.")
        pool = _ActorPool(self._ray, create_context, resource, actor_count)
        thread_count = actor_count * _TASKS_PER_ACTOR[resource]
        with TaskExecutor[Context](pool.run_task, thread_count) as executor, closing(pool):
            yield executor


class _Worker:
    def start(self, create_context: Callable[[], Any]) -> None:
        self._context = create_context()

    def run_task(self, task: Task[Any, Any]) -> Any:
        return task(self._context)


class _ActorHandle(NamedTuple):
    actor: Any
    start_reference: Any  # the object reference of `_Worker.start`


class _ActorPool:
    """Sends each task to the least loaded actor. A dead actor is replaced, and its tasks are retried.

    Ray's own restarts would block those tasks until a lost node returned.
    """

    def __init__(self, ray: Any, create_context: Callable[[], Any], resource: str, actor_count: int) -> None:
        self._ray, self._create_context, self._actor_count = ray, create_context, actor_count
        self._max_load = _TASKS_PER_ACTOR[resource]
        # GPU actors reserve no core, so that CPU actors cannot keep them from starting.
        gpu_options = {"num_cpus": 0, "num_gpus": 1, "max_concurrency": self._max_load}
        self._actor_class = ray.remote(**gpu_options if resource == "GPU" else {"num_cpus": 1})(_Worker)
        # Ray's callback thread acquires this lock, so Ray must never be called while it is held.
        self._condition = threading.Condition()
        self._handles: set[_ActorHandle] = set()
        self._loads: dict[_ActorHandle, int] = {}  # task counts of the actors that have started
        self._is_closed = self._has_warned = False
        for _ in range(actor_count):
            self._start_actor()

    def run_task(self, task: Task[Any, Any]) -> Any:
        ray, death_count = self._ray, 0
        # Every actor may have died while idle. Only a death after a successful ping counts against the task.
        for attempt in range(self._max_load * self._actor_count + _MAX_ACTOR_DEATHS):
            if death_count == _MAX_ACTOR_DEATHS:
                break
            with self._acquire_actor() as handle:
                try:
                    ray.get(handle.start_reference)
                    if attempt:
                        ray.get(handle.actor.run_task.remote(id))
                        death_count += 1
                    return ray.get(handle.actor.run_task.remote(task))
                except ray.exceptions.RayTaskError as error:
                    if isinstance(error.cause, ImportError):
                        advice = "Install this version of stream-lscd on every node."
                        raise WorkerError(f"A Ray worker failed: {error.cause}. {advice}") from error
                    raise error.cause from error
                except ray.exceptions.RayError as error:
                    cause = " ".join(str(error).split()[:60])
                    self._replace_actor(handle)
        raise WorkerError(f"Ray workers keep dying. No data is lost: run again to resume. Last error: {cause}")

    def close(self) -> None:
        with self._condition:
            self._is_closed, handles = True, list(self._handles)
            self._condition.notify_all()
        for handle in handles:
            self._ray.kill(handle.actor)

    def _start_actor(self) -> None:
        actor = self._actor_class.remote()
        handle = _ActorHandle(actor, actor.start.remote(self._create_context))

        def mark_started(_: object) -> None:
            with self._condition:
                self._loads[handle] = 0
                self._condition.notify_all()

        with self._condition:
            self._handles.add(handle)
        if self._is_closed:
            self._ray.kill(actor)
        handle.start_reference.future().add_done_callback(mark_started)

    def _replace_actor(self, handle: _ActorHandle) -> None:
        with self._condition:
            if self._is_closed or self._loads.pop(handle, None) is None:
                return
            self._handles.remove(handle)
        _logger.warning("A Ray worker was lost. Its tasks are retried on other workers.")
        self._ray.kill(handle.actor)
        self._start_actor()

    @contextmanager
    def _acquire_actor(self) -> Iterator[_ActorHandle]:
        with self._condition:
            self._condition.wait_for(self._is_ready, _START_WARNING_SECONDS)
            if not (self._loads or self._is_closed or self._has_warned):
                self._has_warned = True
                _logger.warning("Still waiting for Ray to start a worker. The cluster may have no free resources.")
            while not self._condition.wait_for(self._is_ready, _START_TIMEOUT_SECONDS):
                if not self._loads:
                    raise WorkerError(
                        f"Ray started no worker in {_START_TIMEOUT_SECONDS} seconds. Check its resources."
                    )
            if self._is_closed:
                raise WorkerError("The executor is closed.")
            handle = min(self._loads, key=self._loads.__getitem__)
            self._loads[handle] += 1
        try:
            yield handle
        finally:
            with self._condition:
                if handle in self._loads:
                    self._loads[handle] -= 1
                    self._condition.notify()

    def _is_ready(self) -> bool:
        return self._is_closed or any(load < self._max_load for load in self._loads.values())
