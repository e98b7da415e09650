"""A service's share of the machine: a slow CPU with a run queue, and a cache in memory."""

import hashlib
import mmap
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import Counter, Gauge

from mild_lab.workload.knobs import Knobs

CPU_QUOTA = 0.03
"""Cores. So small that a starved host costs the real machine next to nothing."""
MEMORY_BUDGET = 128 * 2**20
_TICK = 0.05
_BLOCK = bytes(4096)  # Long enough for hashlib to release the interpreter's lock.


class SmallHost:
    """Runs work in order of arrival, and throttles it to the quota as a container's runtime would."""

    def __init__(self, knobs: Knobs) -> None:
        self.knobs = knobs
        self._core = ThreadPoolExecutor(max_workers=1)
        self._cache: list[mmap.mmap] = []
        self._cpu_seconds = Counter("work_cpu_seconds", "CPU time that work has used")
        Gauge("cpu_quota_cores", "The CPU that this host may use").set(CPU_QUOTA)
        Gauge("memory_budget_bytes", "The memory that this host is meant to use").set(MEMORY_BUDGET)
        threading.Thread(target=self._run_neighbours, daemon=True).start()

    def compute(self, typical_seconds: float) -> None:
        """Work that takes about this long when the CPU is free."""
        self._core.submit(self._hash_for, typical_seconds * random.uniform(0.6, 1.4)).result()

    def wait_for_storage(self) -> None:
        time.sleep(self.knobs.get("stall") * random.uniform(0.7, 1.3))

    def _hash_for(self, seconds: float) -> None:
        throttled_until = time.monotonic() + seconds
        started = time.thread_time()
        while (used := time.thread_time() - started) < seconds * CPU_QUOTA:
            hashlib.sha256(_BLOCK)
        self._cpu_seconds.inc(used)
        time.sleep(max(0, throttled_until - time.monotonic()))

    def _run_neighbours(self) -> None:
        """Batch work that competes for the CPU, and a cache that grows and shrinks."""
        while True:
            time.sleep(_TICK)
            knobs = self.knobs.read()
            if share := knobs.get("batch_work"):
                self._core.submit(self._hash_for, share * _TICK)
            megabytes = round(knobs.get("cache", 0) + knobs.get("extra_cache", 0))
            del self._cache[megabytes:]
            while len(self._cache) < megabytes:
                self._cache.append(mmap.mmap(-1, 2**20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
