import pytest

NODES = 5000
# Hashes do not compress, so the names exceed one argument's 128 KiB however they are packed.
SOURCE = f"""
    import hashlib
    import logging

    logging.getLogger("kedro").setLevel(logging.WARNING)
    calls = []

    def count(step):
        calls.append(step)
        if len(calls) == {NODES}:
            print("Every node has run", flush=True)

    names = [hashlib.sha256(bytes(i)).hexdigest() for i in range({NODES})]
    # The nodes have no outputs, since Kedro's runner walks the whole pipeline after each output.
    pipeline = Pipeline([node(count, "params:step", None, name=n, tags="group.all") for n in names])
"""


@pytest.mark.cluster
@pytest.mark.extended
def test_a_group_of_five_thousand_nodes_runs_in_one_pod(airflow3, cluster, make_project):
    project = make_project(SOURCE, parameters="step: 1")
    cluster.deploy(project)
    dag_run = airflow3.run(project.compile())
    assert dag_run.state == "success", dag_run
    assert "Every node has run" in dag_run.logs["all"]
