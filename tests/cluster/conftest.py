"""Real clusters, for `make test-cluster`. These tests need root, and fail without it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.cluster import Commands


@pytest.fixture(scope="session", autouse=True)
def home():
    """In /var/tmp, since NFS cannot export every kind of /tmp."""
    folder = Path(tempfile.mkdtemp(dir=os.environ.get("TILEWRIGHT_CLUSTERS", "/var/tmp")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_CLUSTERS", str(folder))
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def mini():
    """Up, and shared by a module's tests."""
    with Commands("test") as cluster:
        cluster.ok("up")
        yield cluster
    shutil.rmtree(cluster.folder, ignore_errors=True)


@pytest.fixture
def fresh():
    """Not up yet."""
    with Commands("fresh") as cluster:
        yield cluster
    shutil.rmtree(cluster.folder, ignore_errors=True)
