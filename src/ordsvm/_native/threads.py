"""The threads of a fit: a pool that all fits share, and the limits on BLAS while they run.

The caller works through its own job, and helpers join in when they are free. So a caller never
waits for a thread to wake, jobs may nest, and concurrent fits start no more threads than one does.
`concurrent.futures` offers none of that, and takes as long over a task as a small block does.

This pool runs Python functions, such as whole fits. A single native pass can end sooner than a
Python thread would wake, so `threads.cpp` has a second pool, whose helpers spin between passes.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache, lru_cache, partial
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import joblib
import scipy.linalg  # noqa: F401  # loads the BLAS that solvers call, so that it is limited too
from threadpoolctl import ThreadpoolController

_IDLE_SECONDS = 0.5  # A helper ends after so long without work.

# These are the jobs whose items the running code is part of, outermost first.
_enclosing: ContextVar[tuple["Job", ...]] = ContextVar("enclosing", default=())

Item = TypeVar("Item")
Result = TypeVar("Result")
Limits = list[tuple[Any, int]]  # Each is a library, and the number of threads to give it back.


def raise_if_cancelled() -> None:
    """End a fit on a helper thread once its caller has given up, as after Ctrl-C."""
    for job in _enclosing.get():
        if job.is_cancelled:
            raise CancelledError


def n_other_workers() -> int:
    """Count the other threads that are now working on an item of some job."""
    return len({*_pool.working.copy().values()} - {threading.get_ident()})


class Job:
    """One function, to be called on many items by at most `count` threads.

    The threads share only deques and dicts, whose single steps are atomic, so there is no lock.
    """

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any], count: int) -> None:
        self.is_cancelled = False
        self._function, self._items = function, items
        self._n_helpers = min(count, len(items)) - 1
        self._seats = deque(range(self._n_helpers))  # A helper holds one while it works.
        self._waiting: deque[int] = deque()
        self._results: dict[int, Any] = {}
        self._errors: dict[int, BaseException] = {}
        self._finished: SimpleQueue[None] = SimpleQueue()
        self._context = copy_context()  # It holds NumPy's error state.

    def results(self, ahead: int) -> Iterator[Any]:
        """Yield results in order, with at most `ahead` items started and not yet handed over."""
        n_items = len(self._items)
        waiting = self._waiting
        results = self._results
        waiting.extend(range(min(ahead - 1, n_items)))
        try:
            _pool.jobs[self] = None
            for index in range(n_items):
                if index + ahead <= n_items:
                    waiting.append(index + ahead - 1)
                if len(waiting) > 1 and self._seats:
                    _pool.wake(self._n_helpers)
                while index not in results:
                    if index in self._errors:
                        raise self._errors.pop(index)
                    if (next_index := self._take()) is None:
                        self._finished.get()
                    else:
                        self._work_on(next_index, Exception)
                yield results.pop(index)
        except BaseException:
            self.cancel()
            raise
        finally:
            _pool.jobs.pop(self, None)

    def cancel(self) -> None:
        """Drop the items that have not started, and wait for those that have."""
        self.is_cancelled = True
        self._waiting.clear()
        _pool.jobs.pop(self, None)
        while len(self._seats) < self._n_helpers:
            self._finished.get()

    def help(self) -> bool:
        """On a helper thread, work while there are items. Return whether there were any."""
        if not self._waiting:
            return False
        try:
            seat = self._seats.pop()
        except IndexError:
            return False
        context = self._context.copy()
        context.run(_enclosing.set, (*context.get(_enclosing, ()), self))
        while (index := self._take()) is not None:
            context.run(self._work_on, index, BaseException)
            self._finished.put(None)
        self._seats.append(seat)
        self._finished.put(None)
        return True

    def _take(self) -> int | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def _work_on(self, index: int, deferred: type[BaseException]) -> None:
        """Store an item's result, or its error if that is of the kind `deferred`.

        Errors wait their turn, so the one that is raised does not depend on the number of threads.
        """
        try:
            _pool.working[self, index] = threading.get_ident()
            self._results[index] = self._function(self._items[index])
        except deferred as error:
            self._errors[index] = error
            self._waiting.clear()
        finally:
            _pool.working.pop((self, index), None)


class _Pool:
    """The helper threads, which start when they are needed and end when they are idle."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all threads, since a forked child has none of its parent's."""
        self.jobs: dict[Job, None] = {}  # They are in order, the oldest first.
        self.working: dict[tuple[Job, int], int] = {}  # It names the thread of each running item.
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._threads: set[threading.Thread] = set()

    def wake(self, count: int) -> None:
        for _ in range(count - self._wake_ups.qsize()):
            self._wake_ups.put(None)
        for _ in range(count - len(self._threads)):
            with suppress(RuntimeError):  # If no thread may start, the caller does it all.
                threading.Thread(target=self._serve, name="ordsvm", daemon=True).start()

    def _serve(self) -> None:
        self._threads.add(threading.current_thread())
        try:
            with suppress(Empty):
                while True:
                    self._wake_ups.get(timeout=_IDLE_SECONDS)
                    while any(map(Job.help, list(self.jobs))):
                        pass
        finally:
            self._threads.discard(threading.current_thread())


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().lib_controllers)


@lru_cache(maxsize=1)
def _core_count(*settings: object) -> int:
    """joblib reads a container's quota from files, so it is asked only when `settings` change."""
    return int(joblib.cpu_count())


def _allowed_cores() -> int:
    """Count the cores that this process may use, and heed OMP_NUM_THREADS."""
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cores = _core_count(affinity, os.environ.get("LOKY_MAX_CPU_COUNT"))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(cores, int(asked))
    return cores


def _set_limit(library: Any, count: int) -> None:
    # Newer threadpoolctl heeds only the first thread that limits OpenBLAS, until it is told to
    # forget that thread. But the last fit to end need not be on the thread of the first.
    forget = getattr(library, "clear_controlling_thread", lambda force: None)
    forget(force=True)
    library.set_num_threads(count)
    forget(force=False)


def _limit_blas() -> Limits:
    """Set each BLAS to one thread. Return those that had more, and how many."""
    blas = [library for library in _libraries() if library.user_api == "blas"]
    counts = [(library, library.get_num_threads() or 1) for library in blas]
    limits = [(library, count) for library, count in counts if count > 1]
    for library, _ in limits:
        _set_limit(library, 1)
    return limits


def _restore(limits: Limits) -> None:
    while limits:
        library, count = limits.pop()
        if library.get_num_threads() == 1:  # Otherwise another thread has set a limit since.
            _set_limit(library, count)


@cache
def _is_per_thread(library: Any) -> bool:
    """Return whether the limit of 1 that was just set binds only this thread, as MKL's can."""
    seen: list[int] = []
    other = threading.Thread(target=lambda: seen.append(library.get_num_threads()))
    other.start()
    other.join()
    return seen != [1]


def _with_serial_blas(function: Callable[[Item], Result], item: Item) -> Result:
    _limit_blas()  # It stays so, since the thread is ours or was limited already.
    return function(item)


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, since its idle threads spin against ours.

    The last fit to end restores the limits of the process, and each fit those of its own thread.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: dict[object, Limits] = {}
        self._shared: Limits = []
        self._allowed = 1
        self.is_per_thread = False

    def acquire(self, user: object) -> int:
        """Limit BLAS for one more fit, and return the number of threads allowed before."""
        with self._lock:
            self._update_allowed()
            limits = self._users[user] = _limit_blas()
            self._shared += [limit for limit in limits if not _is_per_thread(limit[0])]
            limits[:] = [limit for limit in limits if _is_per_thread(limit[0])]
            self.is_per_thread |= bool(limits)
            return self._allowed

    def n_allowed(self) -> int:
        """Return the number of threads that a fit may use, without limiting BLAS."""
        with self._lock:
            self._update_allowed()
            return self._allowed

    def _update_allowed(self) -> None:
        if not self._users:  # Otherwise the libraries show our own limit.
            counts = filter(None, (library.get_num_threads() for library in _libraries()))
            self._allowed = max(1, min([_allowed_cores(), *counts]))

    def release(self, user: object) -> None:
        with self._lock:
            _restore(self._users.pop(user, []))
            if not self._users:
                _restore(self._shared)

    def reset(self) -> None:
        """In a forked child, forget the fits of the parent's threads."""
        self._lock = threading.Lock()
        self._users.clear()
        _restore(self._shared)


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_serial_blas.reset)


class Workers:
    """The threads of one fit. The calling thread is one of `count`.

    Use it in a `with` block, which no work outlasts.
    """

    def __enter__(self) -> Self:
        self._jobs: set[Job] = set()
        try:
            self.count = _serial_blas.acquire(self)
        except BaseException:  # Ctrl-C may come at any point.
            _serial_blas.release(self)
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for job in list(self._jobs):  # Their results were not all read.
                job.cancel()
        finally:
            _serial_blas.release(self)

    def n_spare(self) -> int:
        """Count the threads that a native loop may use now: this one, and the idle ones."""
        raise_if_cancelled()
        return max(1, self.count - n_other_workers())

    def run(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Call `function` on every item."""
        for _ in self._results(function, items, len(items)):
            pass

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield results in the items' order, so that no sum depends on the number of threads."""
        # Results can be large, so only a few are held at once.
        return self._results(function, items, 3 * self.count)

    def _results(
        self, function: Callable[[Item], Result], items: Sequence[Item], ahead: int
    ) -> Iterator[Result]:
        raise_if_cancelled()
        if self.count == 1 or len(items) < 2:
            yield from map(function, items)
            return
        if _serial_blas.is_per_thread:  # Then the helpers need limits of their own.
            function = partial(_with_serial_blas, function)
        job = Job(function, items, self.count)
        self._jobs.add(job)
        try:
            yield from job.results(ahead)
        finally:
            self._jobs.discard(job)


class OneWorker(Workers):
    """One thread, for work that something else, such as Dask, has already spread out.

    It needs no `with` block.
    """

    count = 1


class _NarrowWorkers(Workers):
    """Threads for matrices that are too narrow for BLAS to share out, so it is left as it is."""

    def __enter__(self) -> Self:
        self._jobs = set()
        self.count = _serial_blas.n_allowed()
        return self


def workers_for(shape: tuple[int, ...]) -> AbstractContextManager[Workers]:
    """Choose a linear fit's workers. Limiting BLAS would take a tenth of a small fit's time."""
    n_rows, n_columns = shape
    work = n_rows * (n_columns + 16)
    if n_columns >= 64 or n_rows > 10_000:  # OpenBLAS shares out any longer dot product.
        return Workers()
    return nullcontext(OneWorker()) if work < 160_000 else _NarrowWorkers()
