"""Fixtures for every test. What they return is described in tests/support."""

import compileall
import os
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.airflow import Airflow  # noqa: E402
from tests.support.cluster import Cluster  # noqa: E402
from tests.support.commands import serving  # noqa: E402
from tests.support.postgres import Postgres  # noqa: E402
from tests.support.processes import OFFLINE, QUICK_START, ROOT, free_port, started, wait_until  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.s3 import S3Server  # noqa: E402

# A developer's own Airflow, Kedro, Spark and cloud accounts must not reach a test.
_PERSONAL = ("AIRFLOW_", "AWS_", "DATABRICKS_", "GOOGLE_", "KEDRO_", "MLFLOW_", "SPARK_")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith(_PERSONAL)]:
        del os.environ[name]
    os.environ.update(OFFLINE | QUICK_START, SPARK_LOCAL_IP="127.0.0.1", COLUMNS="200")
    # Tests rewrite a project's source within a second, which cached bytecode would hide.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(ROOT / "kedro_airflow_k8s", quiet=2)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start with the files that use the cluster, so that no long test runs alone at the end."""
    long = {item.path for item in items if item.get_closest_marker("cluster")}
    items.sort(key=lambda item: item.path not in long)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cluster") and not os.environ.get("KUBECONFIG"):
        pytest.fail(
            "This test needs a cluster: set KUBECONFIG (see CONTRIBUTING.md), "
            'or leave such tests out with -m "not cluster".',
            pytrace=False,
        )


@pytest.fixture
def make_project(tmp_path):
    """`Project.create`, in a new folder for each call."""

    def make(*args, **kwargs):
        return Project.create(Path(tempfile.mkdtemp(dir=tmp_path)), *args, **kwargs)

    return make


@pytest.fixture(scope="session")
def commands():
    with serving() as served:
        yield served


@pytest.fixture
def airflow3(tmp_path):
    return Airflow(3, tmp_path / "airflow3")


@pytest.fixture
def airflow2(tmp_path):
    return Airflow(2, tmp_path / "airflow2")


@pytest.fixture
def airflow_oldest(tmp_path):
    return Airflow(2, tmp_path / "airflow-oldest", oldest=True)


@pytest.fixture(params=["airflow3", "airflow2"])
def airflow(request):
    """Each supported Airflow in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(
    params=[(3, False), (2, False), (3, True), (2, True)], ids=["3", "2", "oldest3", "oldest2"]
)
def any_airflow(request, tmp_path):
    """The newest and the oldest release of each supported Airflow in turn."""
    return Airflow(request.param[0], tmp_path / "airflow", oldest=request.param[1])


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def s3_server():
    with S3Server() as server:
        yield server


@pytest.fixture
def s3_port():
    def answers():
        try:
            return urlopen(f"http://127.0.0.1:{port}/moto-api/data.json").status
        except OSError:
            return None

    port = free_port()
    with started(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        wait_until(answers, "the stand-in for S3")
        yield port
