"""What `tune` reads from a record, and how that changes the figures in the file."""

import random

import pytest

from kedro_airflow_k8s.config.tuning import NodeFacts, Tuning, node_key, tuning_text
from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.operators.restarts import memory_of
from kedro_airflow_k8s.planning.sizes import Need
from kedro_airflow_k8s.project.snapshot import Usage
from kedro_airflow_k8s.record.events import DatasetUse, Event, events_in
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.tuner.learning import facts_of, updated
from kedro_airflow_k8s.tuner.measuring import AirflowTimes
from kedro_airflow_k8s.tuner.plans import node_keys
from tests.support.graphs import graph_of, step

GRAPH = graph_of([step("a"), step("b")])
CLUSTER = AirflowTimes({"a": (97, 113)}, ends=[90, 95, 113])


def ran(node="a", seconds=10.0, peak=300, before=2.0, spark=False, **fields):
    """The events of a task with one node, whose process starts at 100."""
    end = {"outcome": "succeeded", "outputs": {node: DatasetUse()}, "spark_values": []} | fields
    sizes = {"task_peak_bytes": peak << 20, "peak_bytes": 20 << 20}
    return [
        Event(1, "task_start", node, 100, nodes=[node], spark=spark),
        Event(1, "node_start", node, 100 + before, node=node),
        Event(
            1, "node_end", node, 100 + before + seconds, node=node, seconds=seconds, **sizes, **end
        ),
    ]


def learn(events, known=None, airflow=None):
    facts = facts_of(RunRecord.of(events), airflow, GRAPH)
    return updated(known or Tuning(), facts, node_keys(GRAPH.nodes), "local")


def usage(tuning):
    return next(facts.usage for key, facts in tuning.nodes.items() if key.name == "a")


def test_a_local_start_up_gets_an_allowance_and_a_clusters_has_the_wait_for_the_scheduler():
    local = learn(ran())
    cluster = learn(ran(), local, CLUSTER)

    assert local.start_up == {"default": (2 + 8, False)}
    assert cluster.start_up == {"default": (113 - 95 - 10, True)}
    assert usage(local) == Usage(10, 300, 20) and usage(cluster).on_cluster


def test_a_local_run_changes_nothing_that_a_cluster_measured_except_to_raise_memory():
    known = learn(ran(), airflow=CLUSTER)

    assert learn(ran(seconds=0.1, peak=90, before=30), known) == known
    assert usage(learn(ran(seconds=0.1, peak=900), known)) == usage(known)._replace(peak_mib=900)


def test_imports_and_a_jvm_that_a_node_started_count_as_start_up():
    imports = learn(ran(seconds=1.2, imported=500))
    lazy = learn(ran("b") + ran(spark=True, spark_values=["a"]))
    by_a_hook = learn(ran("b") + ran(spark=True, spark_values=["a"], before=9))

    assert (usage(imports).seconds, imports.start_up["default"].seconds) == (0.2, 11)
    assert usage(imports).added_mib == 0
    assert (usage(lazy).seconds, lazy.start_up["pyspark"].seconds) == (5, 15)
    assert (usage(by_a_hook).seconds, by_a_hook.start_up["pyspark"].seconds) == (10, 17)


@pytest.mark.parametrize(("seconds", "peak"), [(0.05, 60), (3, 300), (600, 8000)])
def test_noise_leaves_the_file_as_it_is_and_stays_within_the_request(seconds, peak):
    known, dice = learn(ran(seconds=seconds, peak=peak)), random.Random(0)
    for _ in range(50):
        time, memory = (
            seconds * dice.uniform(0.8, 1.2) + dice.uniform(0, 0.1),
            dice.uniform(0.8, 1.14),
        )
        noisy = ran(seconds=time, peak=int(peak * memory), before=dice.uniform(1, 4))

        assert tuning_text(learn(noisy, known)) == tuning_text(known)
    for higher in range(peak, 2 * peak, peak // 60):
        kept = usage(learn(ran(seconds=seconds, peak=higher), known)).peak_mib
        assert Need(kept, 0, False).request > higher


def test_a_real_change_reaches_the_file():
    changed = learn(ran(seconds=60, peak=300, before=20), learn(ran(peak=2000)))
    assert (usage(changed), changed.start_up["default"].seconds) == (Usage(60, 300, 20), 28)


@pytest.mark.parametrize(
    "events",
    [
        ran(seconds=0, peak=0, outcome="cached"),
        [ran()[0], Event(1, "resumed", "a", 101, nodes=["a"])],
        [ran()[0], Event(1, "not_needed", "a", 101, nodes=["a"])],
        ran(seconds=0.1, peak=100, outcome="failed", outputs={}),
    ],
)
def test_a_node_that_was_reused_or_failed_early_keeps_its_figures(events):
    known = learn(ran())
    assert learn(events, known) == known


def test_a_node_that_only_ever_failed_has_a_peak_but_no_time():
    assert usage(learn(ran(outcome="failed", outputs={}))) == Usage(None, 300, 20)


@pytest.mark.parametrize(
    ("resources", "killed_at"),
    [
        ({"limits": {"memory": "2Gi"}, "requests": {"memory": "1Gi"}}, 2048),
        ({"limits": {"memory": "1500M"}}, 1431),
        ({"limits": {"memory": "1288490188800m"}}, 1229),
        ({"limits": {"memory": "2e9"}}, 1908),
        ({"limits": {"cpu": "1"}, "requests": {"memory": "1Gi"}}, 1024),
        ({}, 128),
    ],
)
def test_a_kill_for_memory_is_kept_with_what_the_pod_had(resources, killed_at):
    line = event_line("pod_end", "a", cause="out of memory", memory=memory_of(resources))
    killed = [*ran()[:2], *events_in([line])]

    known = learn(killed, airflow=AirflowTimes({}, []))

    assert usage(known) == Usage(killed_at_mib=killed_at)
    assert usage(learn(ran(), known, CLUSTER)) == Usage(10, 300, 20, killed_at, True)


def timed(count, seconds):
    keys = (node_key(f"n{i}", [], []) for i in range(count))
    return Tuning(dict.fromkeys(keys, NodeFacts(usage=Usage(seconds, 100))))


@pytest.mark.parametrize(("count", "kept"), [(5, 0.01), (50, 0.45)])
def test_small_changes_in_time_count_once_they_add_up(count, kept):
    old = timed(count, 0.01)
    new = updated(old, timed(count, 0.45), old.nodes, "local")
    assert {facts.usage.seconds for facts in new.nodes.values()} == {kept}


def test_an_entry_is_dropped_only_by_the_environment_that_made_it():
    known = updated(Tuning(), timed(1, 1), (), "production")
    assert updated(known, Tuning(), (), "local") == known
    assert updated(known, Tuning(), (), "production") == Tuning()
