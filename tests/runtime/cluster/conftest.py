import dask
import pytest

from graft.runtime.cluster.connecting import local_client


@pytest.fixture(scope="session")
def _three_workers():
    with local_client(3) as client:
        yield client


@pytest.fixture
def client(_three_workers, tmp_path, monkeypatch):
    """A real scheduler and three worker processes on 127.0.0.1, which a nanny restarts."""
    monkeypatch.chdir(tmp_path)
    _three_workers.wait_for_workers(3, timeout=60)
    with dask.config.set({"graft.worker-seconds": 60}):
        yield _three_workers
