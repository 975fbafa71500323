"""The workers of one training: an actor on each, called all at once, and replaced if one dies.

Actors keep their state between calls, and a call goes straight to the worker. A task would pass
through the scheduler, which takes several times as long as a small histogram.
"""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from importlib.metadata import version
from itertools import accumulate, pairwise
from operator import iadd
from typing import Any, Self, TypeVar

import distributed

from gbdt_core.compute.arrays import Ints
from gbdt_core.errors import ClusterError

T = TypeVar("T")

VERSION = version("gbdt-service")  # every worker must have the same
MAX_ATTEMPTS = 4  # in a row, with no step forward between them
RESTART_SECONDS = 10.0  # how long a lost worker is waited for, before the others take its rows
_POLL_SECONDS = 0.5


class WorkerLostError(Exception):
    """A worker has died, so all that the actors held must be loaded again."""


@dataclass
class Traffic:
    """What has passed between this process and all the workers together."""

    round_trips: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0


class WorkerActor:
    """The actor on one worker. It runs as many jobs at once as the worker has threads.

    The methods that `serve` calls are described in `Cluster`.
    """

    def __init__(self, n_threads: int, wanted: str) -> None:
        if wanted != VERSION:
            raise ImportError(f"a worker has version {VERSION}")
        self._map = ThreadPoolExecutor(n_threads).map if n_threads > 1 else map
        self._kept: list[Any] = []

    def serve(self, request: bytes) -> bytes:
        """Run one pickled call. Errors are returned, so that a raised one means a lost worker."""
        try:
            method, arguments = pickle.loads(request)
            return pickle.dumps(method(self, *arguments), protocol=5)
        except MemoryError:
            message = "A Dask worker ran out of memory. Add workers, or give them more."
            return pickle.dumps(ClusterError("worker_out_of_memory", message))
        except Exception as error:
            return pickle.dumps(error)

    def run(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        return list(self._map(lambda job: job(), jobs))

    def keep(self, jobs: Sequence[Callable[[], object]]) -> list[None]:
        self._kept = self.run(jobs)
        return []

    def call(self, method: Callable[..., T], arguments: Sequence[Any]) -> list[T]:
        return list(self._map(lambda each: method(each, *arguments), self._kept))

    def add_up(self, method: Callable[..., Ints], arguments: Sequence[Any]) -> list[Ints]:
        return [reduce(iadd, self.call(method, arguments))]


@dataclass(frozen=True, eq=False)
class _Worker:
    address: str
    n_threads: int
    future: Any
    actor: Any


class Cluster:
    """Calls the workers of a `distributed.Client`. It waits `timeout` seconds for a first one."""

    def __init__(self, client: Any, timeout: float = 30) -> None:
        self._client, self._timeout = client, timeout
        self._workers: list[_Worker] = []
        self._holders: list[_Worker] = []
        self.traffic = Traffic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_actors()

    @property
    def n_threads(self) -> int:
        """How many threads all the workers have together."""
        return sum(worker.n_threads for worker in self._workers)

    @property
    def n_workers(self) -> int:
        """How many workers have an actor."""
        return len(self._workers)

    def retry(self, step: Callable[[], T], restore: Callable[[], object] = lambda: None) -> T:
        """Repeat `step` until no worker dies during it. New actors first run `restore`."""
        n_before = 0
        for _ in range(MAX_ATTEMPTS):
            try:
                if not self._workers:
                    self._start_actors(self._wait_for_workers(n_before))
                    restore()
                return step()
            except WorkerLostError:
                n_before = self.n_workers
                self._stop_actors()
                time.sleep(_POLL_SECONDS)  # for the scheduler to learn of it
        raise ClusterError(
            "workers_lost",
            f"Workers were lost {MAX_ATTEMPTS} times at the same step. They may be out of memory, "
            "or out of this machine's reach. "
            "See their logs; add workers, or give them more memory.",
        )

    def map(self, function: Callable[[Sequence[Any]], T], items: Sequence[Any]) -> list[T]:
        """Give each thread some neighbouring items, and return `function` of each one's share."""

        def ask() -> list[T]:
            n_jobs = min(self.n_threads, len(items))
            cuts = [len(items) * k // max(n_jobs, 1) for k in range(n_jobs + 1)]
            jobs = [partial(function, items[start:stop]) for start, stop in pairwise(cuts)]
            return self._ask({w: (WorkerActor.run, [own]) for w, own in self._assign(jobs)})

        return self.retry(ask)

    def keep(self, jobs: Sequence[Callable[[], object]]) -> None:
        """Run at most `n_threads` jobs, and leave their results on the workers, for `call`."""
        assigned = self._assign(jobs)
        self._ask({worker: (WorkerActor.keep, [own]) for worker, own in assigned})
        self._holders = [worker for worker, _ in assigned]

    def call(self, method: Callable[..., T], *arguments: Any) -> list[T]:
        """Call a method of every object that `keep` left, and return the answers in order."""
        return self._ask(dict.fromkeys(self._holders, (WorkerActor.call, [method, arguments])))

    def add_up(self, method: Callable[..., Ints], *arguments: Any) -> Ints:
        """Return the sum of `call`'s answers. Each worker adds up its own before it sends them."""
        request = WorkerActor.add_up, [method, arguments]
        sums: list[Ints] = self._ask(dict.fromkeys(self._holders, request))
        return reduce(iadd, sums)

    def _assign(self, jobs: Sequence[T]) -> list[tuple[_Worker, Sequence[T]]]:
        """Give each worker neighbouring jobs, in proportion to its threads."""
        slots = accumulate((worker.n_threads for worker in self._workers), initial=0)
        cuts = [slot * len(jobs) // self.n_threads for slot in slots]
        shares = zip(self._workers, pairwise(cuts), strict=True)
        return [(worker, jobs[start:stop]) for worker, (start, stop) in shares if start < stop]

    def _ask(self, requests: dict[_Worker, tuple[Any, list[Any]]]) -> list[Any]:
        self.traffic.round_trips += 1
        pending = []
        for worker, request in requests.items():
            message = pickle.dumps(request, protocol=5)
            self.traffic.bytes_sent += len(message)
            try:
                pending.append(worker.actor.serve(message))
            except RuntimeError:  # the scheduler has already said that it is gone
                raise WorkerLostError from None
        answers = []
        for reply in pending:
            message = self._wait_for(reply, [worker.address for worker in requests])
            self.traffic.bytes_received += len(message)
            if isinstance(answer := pickle.loads(message), Exception):
                raise answer
            answers += answer
        return answers

    def _wait_for(self, future: Any, addresses: Sequence[str]) -> Any:
        """Return a result. A call to a dead worker may never end, so also ask the scheduler."""
        while True:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                is_orphaned = any(worker.future.status != "finished" for worker in self._workers)
                if is_orphaned or not self._threads_by_address().keys() >= set(addresses):
                    raise WorkerLostError from None
            except (OSError, CancelledError, distributed.KilledWorker):
                raise WorkerLostError from None

    def _threads_by_address(self) -> dict[str, int]:
        with suppress(OSError):
            if self._client.status == "running":
                return dict(self._client.nthreads())
        raise ClusterError(
            "scheduler_unreachable", "The Dask scheduler was lost. Restart it, then train again."
        )

    def _wait_for_workers(self, n_hoped_for: int) -> dict[str, int]:
        started = time.monotonic()
        if not self._threads_by_address():  # an adaptive cluster starts workers only for tasks
            self._demand = self._client.submit(int, pure=False)
        while True:
            workers = self._threads_by_address()
            waited = time.monotonic() - started
            if workers and (len(workers) >= n_hoped_for or waited >= RESTART_SECONDS):
                return workers
            if not workers and waited > self._timeout:
                message = (
                    f"The Dask cluster has had no worker for {self._timeout:g} seconds. "
                    "Start some, then train again."
                )
                raise ClusterError("no_workers", message)
            time.sleep(_POLL_SECONDS)

    def _start_actors(self, workers: dict[str, int]) -> None:
        futures = {
            address: self._client.submit(
                WorkerActor, n_threads, VERSION, actor=True, pure=False, workers=[address]
            )
            for address, n_threads in sorted(workers.items())
        }
        for address, future in futures.items():
            try:
                with self._client.as_current():
                    actor = self._wait_for(future, list(workers))
            except (ImportError, RuntimeError) as error:  # the latter is the scheduler's
                message = (
                    f"The Dask cluster cannot train ({str(error)[:200]}). "
                    f'Install "gbdt-service[dask]=={VERSION}" on the scheduler and every worker.'
                )
                raise ClusterError("unfit_worker", message) from None
            self._workers.append(_Worker(address, workers[address], future, actor))

    def _stop_actors(self) -> None:
        if self._workers and self._client.status == "running":
            with suppress(OSError):
                self._client.cancel([worker.future for worker in self._workers])
        self._workers, self._holders = [], []


@contextmanager
def connect(address: str, timeout: float) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, waiting up to `timeout` seconds."""
    try:
        client = distributed.Client(address, timeout=timeout, direct_to_workers=True)
    except (OSError, ValueError) as error:
        raise ClusterError(
            "scheduler_unreachable",
            f"The Dask scheduler at {address} does not answer ({error}). "
            "Start it or correct its address, or train on one machine.",
        ) from None
    with client, Cluster(client, timeout) as cluster:
        yield cluster
