"""Spark's frames and models cross between tasks unchanged, on Spark 3.5 and 4."""

import json
import re
from pathlib import Path

import pytest

from tests.support.processes import environment, run

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("handoff_checks.py")
CHECKS = re.findall(r"^def (\w+_\w+)\(spark\)", SCRIPT.read_text(encoding="utf-8"), re.MULTILINE)


@pytest.fixture(scope="module", params=[pytest.param("3.5", marks=pytest.mark.extended), "4"])
def outcomes(request, tmp_path_factory):
    python = environment(f"spark{request.param.replace('.', '')}") / "bin" / "python"
    folder = tmp_path_factory.mktemp("handoffs")
    printed = run(python, SCRIPT, folder, *CHECKS, cwd=folder, env={"PYSPARK_PYTHON": python})
    found = json.loads(printed.stdout.splitlines()[-1])
    assert found["version"].startswith(request.param)
    return found


@pytest.mark.parametrize("promise", CHECKS)
def test_a_hand_off_keeps_its_promise(outcomes, promise):
    assert outcomes[promise] is None, outcomes[promise]
