"""From what the user named to a client whose workers can run Graft."""

from __future__ import annotations

import importlib.metadata
import logging
import os
import platform
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import dask
from distributed import Client, LocalCluster, wait

from graft.runtime.cluster.presence import Presence
from graft.runtime.cluster.settings import seconds, setting
from graft.runtime.errors import GraftError
from graft.runtime.files.guard import OWN_FOLDER
from graft.runtime.files.privacy import ignore_in_git
from graft.runtime.process.cores import available_cores
from graft.runtime.process.shipping import main_hidden
from graft.runtime.progress import to_standard_error

LOCAL = "local"
PATIENCE_SECONDS = 3.0  # after which the user is told what a run is waiting for
_DISTRIBUTION = "graft-debugger"
_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"
_LOOPBACK = "127.0.0.1"


class Cluster:
    """`shared` is a folder or URL that the client and all workers should see.

    Until it is closed, the scheduler knows that a run is going on. That leaves the client open.
    """

    def __init__(self, client: Any, shared: str, most_workers: int | None = None) -> None:
        self.client, self.shared, self.most_workers = client, shared, most_workers
        self._address: str = client.scheduler_info()["address"]
        self._presence = Presence(client)
        self._checked: set[str] = set()

    def close(self) -> None:
        with suppress(GraftError), self.reached():
            self._presence.close()

    def require_scheduler(self) -> None:
        if self.client.status != "running" or not self._presence.is_known():
            raise self._lost()

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Around calls of Dask, which raise many things once the scheduler is gone."""
        self.require_scheduler()
        try:
            yield
        except GraftError:
            raise
        except Exception:
            self.threads()
            raise

    def _lost(self) -> GraftError:
        return GraftError(
            f"The Dask scheduler at {self._address} has closed or restarted, or cannot be "
            "reached. See its log, and run again."
        )

    def threads(self) -> dict[str, int]:
        """Of all workers that there are now, by address."""
        self.require_scheduler()
        try:
            return dict(self.client.nthreads())
        except (OSError, RuntimeError, CancelledError) as error:
            raise self._lost() from error

    def workers(self) -> dict[str, int]:
        """The threads of each worker to use. It waits for a first, which may be on its way."""
        since, told = time.monotonic(), False
        while not (threads := self.threads()):
            waited = time.monotonic() - since
            if waited > seconds("worker-seconds"):
                raise GraftError(
                    f"The scheduler at {self._address} has no workers. Start some with: "
                    f"dask worker {self._address}. If they are slow to come, raise "
                    "DASK_GRAFT__WORKER_SECONDS."
                )
            if waited > PATIENCE_SECONDS and not told:
                to_standard_error(f"Waiting for a worker to join {self._address}.")
                told = True
            time.sleep(0.1)
        chosen = dict(sorted(threads.items())[: self.most_workers])
        if new := sorted(chosen.keys() - self._checked):
            self._require_same_python(new)
            self._require_same_graft(new)
            self._checked.update(new)
        return chosen

    def finished(
        self, futures: Iterable[Any], seconds: float, *, all_of: bool = False
    ) -> list[Any]:
        """Those that are done once one is, or all are, or the time is up."""
        futures = list(futures)
        with self.reached(), self.client.as_current(), suppress(TimeoutError):
            wait(futures, seconds, "ALL_COMPLETED" if all_of else "FIRST_COMPLETED")
        return [future for future in futures if future.done()]

    def ask(self, workers: list[str], function: Callable[..., Any], *given: Any) -> dict[str, Any]:
        """What `function` gives or raises on each of these workers, unless it has just left."""
        with self.reached():
            found = self.client.run(function, *given, workers=workers, on_error="return")
        return {at: each for at, each in found.items() if not isinstance(each, OSError)}

    def _require_same_python(self, workers: list[str]) -> None:
        """Code travels compiled, and that differs from one minor version to the next."""
        ours = platform.python_version_tuple()
        for address, theirs in self.ask(workers, platform.python_version_tuple).items():
            if isinstance(theirs, tuple | list) and tuple(theirs[:2]) != ours[:2]:
                raise GraftError(
                    f"The worker at {address} runs Python {'.'.join(theirs[:2])}, and this is "
                    f"Python {'.'.join(ours[:2])}. Use one version on all machines."
                )

    def _require_same_graft(self, workers: list[str]) -> None:
        ours = importlib.metadata.version(_DISTRIBUTION)
        for address, theirs in self.ask(workers, importlib.metadata.version, _DISTRIBUTION).items():
            if theirs != ours:
                has = f"has Graft {theirs}" if isinstance(theirs, str) else "does not have Graft"
                raise GraftError(
                    f"The worker at {address} {has}. Install it there, and restart the worker: "
                    f"pip install '{_DISTRIBUTION}[cluster]=={ours}'"
                )


@contextmanager
def connected(target: Any, workers: int | None = None) -> Iterator[Cluster]:
    """`target` is "local", a scheduler's address, or a client, which is left open."""
    if isinstance(target, Cluster):
        yield target
        return
    with ExitStack() as stack:
        shared, heard = setting("shared"), list[warnings.WarningMessage]()
        if target == LOCAL:
            shared = shared or stack.enter_context(tempfile.TemporaryDirectory(prefix="graft-"))
            client = stack.enter_context(local_client(workers or available_cores()))
        elif isinstance(target, str):
            with warnings.catch_warnings(record=True) as heard:
                client = stack.enter_context(_client_of(target))
        elif isinstance(target, Client) and target.status == "running" and not target.asynchronous:
            client = target
        else:
            raise GraftError(
                'cluster must be "local", the address of a scheduler, or an open, synchronous '
                f"distributed.Client, not {target!r:.80}."
            )
        cluster = Cluster(client, shared or os.path.abspath(f"{OWN_FOLDER}/shared"), workers)
        stack.enter_context(closing(cluster)).workers()
        for each in heard:  # Dask's table of versions that differ would have buried a refusal.
            warnings.warn(each.message, stacklevel=1)
        if not shared:
            with suppress(OSError):  # A run that needs the folder will say that it cannot write.
                ignore_in_git(Path(OWN_FOLDER))
        yield cluster


@contextmanager
def _client_of(address: str) -> Iterator[Any]:
    host, colon, port = address.rpartition("/")[2].rpartition(":")
    if not (host and colon and port.isdigit()):
        raise GraftError(
            f"--cluster {address}: expected local, or an address as in tcp://HOST:8786."
        )
    try:
        client = Client(address, timeout=seconds("connect-seconds"), set_as_default=False)
    except (OSError, ValueError, OverflowError) as error:
        raise GraftError(
            f"No Dask scheduler answers at {address}. Check the address, or start one with: "
            "dask scheduler"
        ) from error

    def is_connected(record: logging.LogRecord) -> bool:
        """Dask logs the tracebacks of its attempts to reconnect, where we say one line."""
        return bool(client.status == "running")

    log = logging.getLogger("distributed.client")
    log.addFilter(is_connected)
    try:
        with client:
            yield client
    finally:
        log.removeFilter(is_connected)


@contextmanager
def local_client(workers: int) -> Iterator[Any]:
    """A scheduler and single-threaded worker processes that only this machine can reach."""
    # Dask has malloc return freed memory at once, and then each superstep faults it in again.
    settings: dict[str, Any] = {f"{_ENVIRONMENT}.MALLOC_TRIM_THRESHOLD_": None}
    settings["distributed.worker.profile.enabled"] = False  # which only a dashboard shows
    # It also replaces a hash seed of "0", which is that of Graft's commands.
    seed = os.environ.get("PYTHONHASHSEED", "0").zfill(2)
    with ExitStack() as stack:
        # A nanny sets its worker's variables in its own process too.
        with (
            dask.config.set({**settings, f"{_ENVIRONMENT}.PYTHONHASHSEED": seed}),
            mock.patch.dict(os.environ, PYTHONHASHSEED=seed),
            main_hidden(),
        ):
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=None,
                # Even without a dashboard it serves HTTP, by default on the port of a user's own.
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))
