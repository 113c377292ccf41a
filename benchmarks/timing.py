"""Rivals are timed in turns, so that whatever else the machine does hits them alike."""

import gc
import itertools
import resource
import time
from collections.abc import Callable
from statistics import median

_serial = itertools.count()


def medians(
    *rivals: Callable[[], object], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The median seconds of each rival, after one round that is not counted."""
    samples: list[list[float]] = [[] for _ in rivals]
    gc.collect()
    for _ in range(rounds + 1):
        for rival, times in zip(rivals, samples, strict=True):
            times.append(timed(rival, clock))
    return [median(times[1:]) for times in samples]


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def children_cpu() -> float:
    """A clock that counts the CPU seconds of finished child processes."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def unseen(sql: str) -> str:
    """The same query in a text that no cache has met."""
    return f"/* run {next(_serial)} */ {sql}"
