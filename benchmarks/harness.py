"""What every benchmark measures with, and reports in."""

import ctypes
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.commands import SHARED

# A child's peak memory counts that of the process it was forked from, so a small one does the forking.
LAUNCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = [time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6]
open(sys.argv[1], "w").write(json.dumps(figures))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Skip(Exception):
    """The benchmark's data or peer is absent."""


class Row(NamedTuple):
    what: str
    ours: float
    unit: str
    peer: float | None = None
    peer_name: str = ""
    target: str = ""
    more_is_better: bool = False

    @property
    def ratio(self):
        """How many times better than the peer."""
        if self.peer and self.ours:
            return self.ours / self.peer if self.more_is_better else self.peer / self.ours
        return None


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def shared(name):
    if not (SHARED / name).exists():
        raise Skip(f"../shared/{name} is absent")
    return SHARED / name


def measure(*command, repeats=1, **options):
    """The quickest of some runs of a whole command, start-up included."""
    usages = []
    for _ in range(repeats):
        with tempfile.NamedTemporaryFile("r") as figures:
            launcher = [sys.executable, "-S", "-c", LAUNCHER, figures.name, *map(str, command)]
            subprocess.run(launcher, check=True, **{"stdout": subprocess.DEVNULL, **options})
            usages.append(Usage(*json.load(figures)))
    return min(usages)


def seconds(work, repeats=3):
    """The quickest of some calls, in this process."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def cpu_s(pid):
    """Of a running process, with the threads that have ended."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)  # Clock 0 would give the time of day.
    return time.clock_gettime(clock.value)


def proc_field(pid, file, name):
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{name}:")[2].split()[0])


def peak_mb(pid):
    return proc_field(pid, "status", "VmHWM") * 1024 / 1e6
