"""A real two-core Ray cluster, for tests and benchmarks.

Ray contacts external addresses at start-up, so it and its drivers run in a loopback-only network namespace.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from huggingface_hub.constants import HF_HOME

_NAMESPACE_SETUP = 'ip link set lo up; hostname localhost; exec "$@"'
_UNSHARE_PREFIX = ["unshare", "-n", "-u", "bash", "-ec", _NAMESPACE_SETUP, "-"]
_HEAD_SCRIPT = """import ray, sys
context = ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()"""


class IsolatedRay(NamedTuple):
    address: str
    command_prefix: list[str]  # runs a command inside `network_namespace`
    network_namespace: str

    def find_pids(self, title: str) -> list[int]:
        """Return the PIDs in `network_namespace` whose command line starts with `title`."""
        pids = []
        for directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_member = os.readlink(directory / "ns/net") == self.network_namespace
                if is_member and (directory / "cmdline").read_text().startswith(title):
                    pids.append(int(directory.name))
        return pids


def can_create_namespace() -> bool:
    """Return whether this process can create a network namespace, and nsenter is installed."""
    try:
        return not subprocess.run([*_UNSHARE_PREFIX, "nsenter", "--version"], capture_output=True).returncode
    except FileNotFoundError:
        return False


@contextmanager
def start_isolated_ray() -> Iterator[IsolatedRay]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        env_prefix = ["env", f"HOME={home}", f"RAY_TMPDIR={home}", f"HF_HOME={HF_HOME}"]
        env_prefix += ["RAY_USAGE_STATS_ENABLED=0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"]
        # By default, Ray's workers have a lower scheduling priority than other processes.
        env_prefix += ["RAY_worker_niceness=0"]
        command = [*_UNSHARE_PREFIX, *env_prefix, sys.executable, "-c", _HEAD_SCRIPT]
        # On exit the head's stdin is closed, which makes it shut the cluster down.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as head:
            assert head.stdout
            address, namespace = head.stdout.readline().strip(), os.readlink(f"/proc/{head.pid}/ns/net")
            assert address and namespace != os.readlink("/proc/self/ns/net"), "Ray did not start in isolation"
            yield IsolatedRay(address, ["nsenter", "-t", str(head.pid), "-n", "-u", *env_prefix], namespace)
