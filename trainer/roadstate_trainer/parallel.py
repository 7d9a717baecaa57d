"""Spreads jobs over the cores, where the work outweighs starting more processes, or over a Dask cluster.

A job carries its data, since a cluster's workers may not see this machine's files. Results come in the
order of the jobs, so they are the same wherever the jobs ran.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from roadstate_agent import __version__
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.options import option
from roadstate_trainer.progress import track

Job = TypeVar("Job")
Result = TypeVar("Result")

WORTH_PROCESSES_S = 4
CLUSTER_PATIENCE_S = 10

_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


def cluster_option() -> Any:
    """The `cluster` of a command's options, which it hands to `on_cluster`."""
    return option(None, "a Dask scheduler, such as tcp://HOST:8786 (default: every core)", str, "ADDRESS")


@contextlib.contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside this block, jobs go to the Dask cluster at the address. None changes nothing."""
    if address is None:
        yield
        return
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CLUSTER_PATIENCE_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError):
        raise UserError(f"--cluster: no Dask scheduler answers at {address}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # On purpose: see `_call`.
        _check_workers(client, address)
        token = _cluster.set(client)
        try:
            yield
        except KilledWorker:
            raise UserError(
                f"--cluster: one job ended several workers of {address}; give them more memory"
            ) from None
        except CancelledError:
            raise UserError(f"--cluster: lost the scheduler at {address}") from None
        finally:
            _cluster.reset(token)


def is_on_cluster() -> bool:
    """Whether jobs now go to other machines."""
    return _cluster.get() is not None


def run_each(
    work: Callable[[Job], Result], jobs: Sequence[Job], description: str, *, about_s: float
) -> Iterator[Result]:
    """Gives each result when its turn comes. `about_s` is a rough guess at all the jobs' time on one core."""
    if not is_on_cluster() and (len(jobs) < 2 or about_s < WORTH_PROCESSES_S):
        yield from map(work, track(jobs, description))
        return
    from joblib import Parallel, cpu_count, delayed

    if is_on_cluster():
        pool = Parallel(n_jobs=-1, backend=_dask_backend(), return_as="generator")
    else:
        pool = Parallel(n_jobs=min(cpu_count(), len(jobs)), return_as="generator")
    # A reader may leave early, as `head` does.
    warnings.filterwarnings("ignore", r"\d+ tasks ", module="joblib")
    yield from track(pool(delayed(_call)((work, job)) for job in jobs), description, len(jobs))


def run_all(
    work: Callable[[Job], Result], jobs: Sequence[Job], description: str, *, about_s: float
) -> list[Result]:
    """`run_each`, as a list."""
    return list(run_each(work, jobs, description, about_s=about_s))


def _call(task: tuple[Callable[[Job], Result], Job]) -> Result:
    """joblib hands a large argument to one worker, with whom it dies. A tuple stays with the scheduler."""
    from threadpoolctl import threadpool_limits

    work, job = task
    with threadpool_limits(1):  # One thread adds up in the same order on every machine.
        return work(job)


def _check_workers(client: Any, address: str) -> None:
    def version() -> str | None:  # Nested, so that it is sent whole to a worker that lacks this module.
        try:
            import roadstate_agent
        except ImportError:
            return None
        return roadstate_agent.__version__

    try:
        client.wait_for_workers(1, timeout=CLUSTER_PATIENCE_S)
    except TimeoutError:
        raise UserError(f"--cluster: {address} has no workers; start some with 'dask worker'") from None
    for worker, found in client.run(version).items():
        if found != __version__:
            raise UserError(
                f"--cluster: install roadstate {__version__} at {worker}, which has {found or 'none'}"
            )


def _dask_backend() -> Any:
    """joblib's own, except that it would wait for ever for a job that the scheduler has given up."""
    from joblib import parallel_config

    with parallel_config(backend="dask", client=_cluster.get()) as config:
        backend = config["backend"]
    submit = backend.submit

    def submit_and_report(batch: Any, callback: Callable[[Any], object]) -> Any:
        future = submit(batch, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future

    backend.submit = submit_and_report
    return backend
