import pytest

from tests.shipping.deployed import NODES, Deployed


@pytest.fixture
def project(make_project):
    return make_project(NODES, parameters={"word": "one"})


@pytest.fixture
def shipping(commands, project):
    return Deployed(commands, project, code={"ship": True})
