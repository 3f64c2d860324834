"""Runs tasks in other processes: through joblib on this machine, or on a Dask cluster."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, TypeVar

from radioprint.errors import RadioprintError, whole_number

log = logging.getLogger(__name__)

SCHEDULER_SECONDS = 10
WORKER_SECONDS = 60

_Result = TypeVar("_Result")
_one_at_a_time = threading.Lock()  # a Dask worker's threads would share torch's random state


@dataclass(frozen=True)
class Workers:
    jobs: int | None
    """How many tasks run at once; on a cluster, by default as many as it can take."""
    cluster: str | None

    @property
    def elsewhere(self) -> bool:
        return self.cluster is not None or (self.jobs or 1) > 1

    def check(self) -> None:
        """Fail now, not after the data has been read."""
        if self.jobs is not None:
            whole_number("--jobs", self.jobs)
        if self.cluster is not None:
            with self._client():
                pass

    def run(self, tasks: Sequence[Callable[[], _Result]]) -> Generator[_Result, None, None]:
        """The results as they come, with each task's warnings repeated here. Closing it abandons the rest."""
        start = self._on_this_machine if self.cluster is None else self._on_the_cluster
        try:
            with closing(start([partial(_with_warnings, task) for task in tasks])) as results:
                for result, warnings in results:
                    for warning in warnings:
                        log.warning("%s", warning)
                    yield result
        except RadioprintError:
            raise
        except Exception as error:  # whatever a worker died of or raised, or the loss of the scheduler
            raise RadioprintError(
                f"{self.cluster or f'--jobs {self.jobs}'}: a worker failed or was lost ({type(error).__name__}: "
                f"{error}). Check that each has radioprint and enough memory, and run the same command to go on."
            ) from error

    def _on_this_machine(self, tasks: Sequence[Callable[[], Any]]) -> Generator[Any, None, None]:
        from joblib import Parallel, delayed

        processes = max(2, min(self.jobs or 0, len(tasks)))  # with one, joblib would stay in this process
        parallel = Parallel(processes, backend="loky", batch_size=1, return_as="generator_unordered")
        return parallel(delayed(task)() for task in tasks)

    def _on_the_cluster(self, tasks: Sequence[Callable[[], Any]]) -> Generator[Any, None, None]:
        """Not through joblib's Dask backend, which ignores a cluster of one thread and hangs on a lost task."""
        with self._client() as client:
            from distributed import as_completed

            waiting = (client.submit(task, pure=False) for task in tasks)
            running: Any = as_completed(list(islice(waiting, self.jobs)), loop=client.loop)  # type: ignore[no-untyped-call]
            try:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError as error:
                raise RadioprintError(
                    f"{self.cluster}: has had no worker for {WORKER_SECONDS} s. Start some with `dask worker`."
                ) from error
            for future in running:
                yield future.result()
                running.update(list(islice(waiting, 1)))

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            from distributed import Client
            from distributed.utils import silence_logging_cmgr
        except ImportError as error:
            raise RadioprintError("--cluster needs Dask. Install it: pip install 'dask[distributed]'") from error
        try:
            if not (isinstance(self.cluster, str) and self.cluster.strip()):
                raise ValueError("it is not an address")
            client = Client(self.cluster, timeout=SCHEDULER_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except Exception as error:  # Dask's transports and its parser of addresses share no narrower type
            raise RadioprintError(
                f"--cluster {self.cluster}: cannot reach a Dask scheduler there ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints, such as tcp://127.0.0.1:8786."
            ) from error
        try:
            yield client
        finally:
            with silence_logging_cmgr(logging.CRITICAL):  # it logs tracebacks where the scheduler has gone
                client.close()  # type: ignore[no-untyped-call]


def _with_warnings(task: Callable[[], _Result]) -> tuple[_Result, list[str]]:
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger, handler = logging.getLogger("radioprint"), QueueHandler(records)
    handler.setLevel(logging.WARNING)
    with _one_at_a_time:
        logger.addHandler(handler)
        try:
            return task(), [records.get().getMessage() for _ in range(records.qsize())]
        finally:
            logger.removeHandler(handler)
