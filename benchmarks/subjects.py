"""The projects and environments that are measured."""

import sys
from pathlib import Path

from tests.support.processes import ROOT, copy_checkout, run
from tests.support.project import Project

_UV = ROOT / ".venvs/uv/bin/uv"

# Blocks of fifty nodes, each block a namespace. A node reads one or two of the ten before it, a
# fifth are Spark nodes, and one dataset in four is a file.
_LARGE = """
    import random

    def work(*inputs):
        return 1

    def nodes():
        rng = random.Random(0)
        for i in range({size}):
            earlier = [f"d{{j}}_{{j % 4}}" for j in range(max(0, i - 10), i)]
            inputs = rng.sample(earlier, min(len(earlier), rng.randint(1, 2)))
            tags = ["kedro-airflow-k8s.group.pyspark"] * (rng.random() < 0.2)
            names = dict(name=f"n{{i}}", namespace=f"block{{i // 50}}", tags=tags)
            yield node(work, inputs or None, f"d{{i}}_{{i % 4}}", **names)

    pipeline = Pipeline(list(nodes()))
"""


def large_project(
    folder: Path, size: int, grouping: str, kind: str = "pandas.CSVDataset"
) -> Project:
    files = {f"d{i}_0": {"type": kind, "filepath": f"data/{i}"} for i in range(0, size, 4)}
    config = {"run_config": {"grouping": grouping}}
    path = folder / f"large-{size}-{grouping}-{kind}"
    return Project.create(path, _LARGE.format(size=size), catalog=files, config=config)


def kedro_with(folder: Path, what: str) -> Path:
    """The `kedro` command of an environment with `plugin`, `kedro-airflow` or `nothing`.

    All three have the plugin's dependencies, at the development environment's versions.
    """
    venv = folder / f"venv-{what}"
    if not venv.exists():
        run(_UV, "venv", "--python", sys.executable, venv)
        packages = [copy_checkout(folder / f"source-{what}"), "kedro-datasets", "pandas"]
        packages += ["kedro-airflow"] * (what == "kedro-airflow")
        pins = ["-c", ROOT / "requirements/dev.txt"]
        run(_UV, "pip", "install", "--compile-bytecode", "--python", venv, *pins, *packages)
        if what != "plugin":
            run(_UV, "pip", "uninstall", "--python", venv, "kedro-airflow-k8s")
    return venv / "bin/kedro"
