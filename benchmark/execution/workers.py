"""A worker process: its supervision, and its main loop."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import IO, cast

import psutil

from rulbench.execution import watchdog
from rulbench.execution.dask_backend import is_dask_task_cancelled
from rulbench.runtime import configure_gc

SINGLE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
RESTART_REPLY = b"restart"
IDLE_TIMEOUT = 3.0
"""Seconds. An external executor gets no signal that a run is over, so its idle workers exit."""


@dataclass(frozen=True)
class WorkerFailure:
    """Stands for the result of a job that raised, timed out or killed its worker."""

    reason: str


class RestartRequest(Exception):
    """Raised by a job that needs a worker in which no other job has run."""


@dataclass(frozen=True)
class RunHandle:
    """Identifies one run, and the process that started it."""

    run_id: str
    pid: int
    start_time: float
    is_executor_external: bool

    @classmethod
    def create(cls, is_executor_external: bool) -> RunHandle:
        start_time = psutil.Process().create_time()
        return cls(uuid.uuid4().hex, os.getpid(), start_time, is_executor_external)

    def is_alive_locally(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return process.create_time() == self.start_time and process.status() != "zombie"
        except psutil.Error:
            return False


def build_worker_environment() -> dict[str, str]:
    """Build an environment with one thread, in which this process's modules can be imported."""
    search_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return os.environ | SINGLE_THREAD | {"PYTHONPATH": search_path}


class _Worker:
    """A child process. Its watchdog kills it and its descendants when a pipe closes."""

    def __init__(self, handle: RunHandle) -> None:
        self.handle, self.is_local = handle, handle.is_alive_locally()
        self.idle_timer: threading.Timer | None = None
        tag = uuid.uuid4().hex
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_jobs; serve_jobs()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=build_worker_environment() | {watchdog.TAG_VARIABLE: tag},
            start_new_session=True,
        )
        self.watchdog = subprocess.Popen(
            [sys.executable, "-P", watchdog.__file__, str(self.process.pid), tag],
            stdin=subprocess.PIPE,
            env=build_worker_environment(),
            start_new_session=True,
        )
        _live_workers.add(self)

    def run_job(self, payload: bytes, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        with ThreadPoolExecutor(1) as listener:
            reply = listener.submit(self._send_request, payload)
            try:
                while not wait([reply], timeout=min(0.25, timeout)).done:
                    if time.monotonic() > deadline:
                        return pickle.dumps(WorkerFailure(f"timed out after {timeout:g} s"))
                    if self._is_cancelled() or self.process.poll() is not None:
                        break
            finally:
                if not reply.done() or reply.exception():
                    self.kill_processes()
        if reply.exception():
            exit_code = self.process.returncode
            return pickle.dumps(WorkerFailure(f"the worker died with exit code {exit_code}"))
        return reply.result()

    def start_idle_timer(self) -> None:
        self.idle_timer = threading.Timer(IDLE_TIMEOUT, self.kill_processes)
        self.idle_timer.daemon = True
        self.idle_timer.start()

    def cancel_idle_timer(self) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()
            self.idle_timer.join()

    def kill_processes(self) -> None:
        _live_workers.discard(self)
        with contextlib.suppress(OSError, ValueError):
            pipe = cast(IO[bytes], self.watchdog.stdin)
            pipe.write(b"\n")  # A forked copy of this process may hold the pipe open.
            pipe.close()
        self.watchdog.wait()
        self.process.kill()
        self.process.wait()

    def _is_cancelled(self) -> bool:
        is_orphaned = self.is_local and not self.handle.is_alive_locally()
        return is_orphaned or self.handle in _finished_runs or is_dask_task_cancelled()

    def _send_request(self, payload: bytes) -> bytes:
        requests, replies = cast(list[IO[bytes]], [self.process.stdin, self.process.stdout])
        pickle.dump(payload, requests)
        requests.flush()
        return cast(bytes, pickle.load(replies))


_live_workers: set[_Worker] = set()
_finished_runs: set[RunHandle] = set()
_thread_state = threading.local()


def supervise_job(payload: bytes, timeout: float, handle: RunHandle) -> bytes:
    """Run a pickled job in this thread's worker, which stays alive for the run's next job.

    Another run gets a new worker, because code may have been edited in between.
    """
    worker: _Worker | None = getattr(_thread_state, "worker", None)
    if worker in _live_workers:
        worker.cancel_idle_timer()
        if worker.handle != handle:
            worker.kill_processes()
    if worker not in _live_workers:
        worker = _thread_state.worker = _Worker(handle)
    try:
        while (reply := worker.run_job(payload, timeout)) == RESTART_REPLY:
            worker.kill_processes()
            worker = _thread_state.worker = _Worker(handle)
        return reply
    finally:
        if handle in _finished_runs:
            worker.kill_processes()
        elif handle.is_executor_external:
            worker.start_idle_timer()


def terminate_workers(handle: RunHandle) -> None:
    """Kill the workers that this process supervises for a run."""
    _finished_runs.add(handle)
    for worker in list(_live_workers):
        if worker.handle == handle:
            worker.kill_processes()


def serve_jobs() -> None:
    """Run a worker's main loop: read a job from stdin, and write its result to stdout."""
    configure_gc()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a method prints must not mix with the replies.
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            payload = pickle.load(requests)
            try:
                reply = pickle.dumps(pickle.loads(payload)())
            except RestartRequest:
                reply = RESTART_REPLY
            except Exception as error:
                reply = pickle.dumps(WorkerFailure(f"{type(error).__name__}: {error}"))
            sys.stdout.flush()
            pickle.dump(reply, replies)
            replies.flush()
