import random

import pytest
from kedro.pipeline import Pipeline, node

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.kedro_api.datasets import describe
from kedro_airflow_k8s.planning.planner import make_plan
from kedro_airflow_k8s.project.graph import read_graph
from kedro_airflow_k8s.project.snapshot import Snapshot

SPARK = "kedro-airflow-k8s.group.pyspark"
SETTINGS = {
    "image": "tiny:1",
    "namespace": "default",
    "resources": {"training": {"limits": {"nvidia.com/gpu": 1}}},
}


def anything(*inputs):
    """A node's function that fits any wiring."""


@pytest.fixture
def planned(tmp_path):
    """Plans steps, each (name, inputs, output, other arguments), with no project on disk."""

    def plan(*steps, catalog=None, pipeline="__default__", **settings):
        nodes = [
            node(anything, inputs or None, output, name=name, **dict(*more))
            for name, inputs, output, *more in steps
        ]
        entries = catalog or {}
        graph = read_graph(
            Pipeline(nodes).nodes, lambda name: describe(name, entries.get(name, {}), tmp_path)
        )
        run = RunConfig.model_validate(SETTINGS | settings)
        return make_plan(Snapshot("tiny", "tiny", "local", pipeline, graph), run), run

    return plan


@pytest.fixture
def large(planned):
    """300 nodes in 15 namespaces, with Spark runs, GPU nodes, and edges between namespaces."""

    def plan(**settings):
        dice = random.Random(1)
        steps = []
        for i in range(300):
            space, position = divmod(i, 20)
            near = range(i - min(position, 5), i)
            inputs = dice.sample(near, min(len(near), dice.choice([1, 1, 2])))
            inputs += [dice.randrange(i)] if space and position == 0 else []
            tags = [SPARK] if position < 7 else ["resources.training"] if position == 17 else []
            more = {"tags": tags, "namespace": f"region_{space}"}
            steps.append((f"step_{position}", [f"table_{n}" for n in inputs], f"table_{i}", more))
        stored = {"type": "pandas.ParquetDataset"}
        catalog = {f"table_{i}": stored | {"filepath": f"s3://b/{i}"} for i in range(0, 300, 2)}
        return planned(*steps, catalog=catalog, **settings)

    return plan
