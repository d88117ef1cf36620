import pytest

from tests.scheduling.shop import CATALOG, CONFIG, NODES


@pytest.fixture
def shop(make_project):
    files = {"conf/staging/parameters.yml": ""}
    return make_project(NODES, catalog=CATALOG, config=CONFIG, files=files)
