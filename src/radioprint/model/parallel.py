"""Works on several batches at once. NumPy and ONNX Runtime release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_MOST_WORKERS = 8  # each holds a batch in memory


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """The matrices here are small. BLAS's own threads only fight for the cores, at up to ten times the cost."""
    return _libraries().limit(limits=1, user_api="blas")


def _reuse_memory() -> None:
    """glibc reuses freed blocks only up to the size of the largest that it has seen freed, at most 32 MiB.

    Without such a one, every batch's arrays are mapped and zeroed afresh. This one is never touched, so it is free.
    """
    np.empty(30 << 20, np.uint8)


def map_ahead(work: Callable[[_In], _Out], items: Iterable[_In], idle: Callable[[], bool] = bool) -> Iterator[_Out]:
    """Like `map`, in order, with a bounded number of items under way.

    While `idle` says that the next item may be long in coming, every result is passed on before it is asked for.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_WORKERS)
    running: deque[Future[_Out]] = deque()
    _reuse_memory()
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            while running and (len(running) > workers + 1 or running[0].done() or idle()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
