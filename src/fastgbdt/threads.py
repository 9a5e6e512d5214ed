"""How many threads a call may use."""

import functools
import math
import os
from pathlib import Path

from fastgbdt._core.pool import MAX_THREADS


def thread_count(n_jobs: int | None, n_cores: int | None = None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MAX_THREADS)
    return max(1, (n_cores or usable_cores()) + 1 + (n_jobs or -1))


@functools.cache  # a one-row prediction takes less time than counting; each fit counts anew
def usable_cores() -> int:
    """The least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, MAX_THREADS]
    limits += cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        limits.append(int(outermost))
    return min(limits)


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """The quota in cores, rounded up, of each of this process's groups and their ancestors."""
    quotas = []
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers.
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        path = Path(group.lstrip("/"))
        for ancestor in [path, *path.parents]:
            words = " ".join(_read(root / controllers / ancestor / name) for name in files).split()
            if len(words) == 2 and words[0].isdecimal():  # no quota is "max" or -1
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return quotas


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


os.register_at_fork(after_in_child=usable_cores.cache_clear)
