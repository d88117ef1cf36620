import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.planning.classify import DEFAULT_TAG
from kedro_airflow_k8s.planning.grouping import group_nodes
from kedro_airflow_k8s.planning.modes import MODES
from tests.support.graphs import graph_of, step


def grouped(nodes, mode="spark", catalog=None, **options):
    groups = group_nodes(graph_of(nodes, catalog), mode, **options)
    return {group.name: " ".join(node.name for node in group.nodes) for group in groups}


def test_a_long_detour_splits_the_spark_group():
    nodes = [step("S1"), step("p", "S1"), step("q", "p"), step("S2", "S1 q")]
    assert grouped(nodes) == {"pyspark_0": "S1", "p": "p", "q": "q", "pyspark_1": "S2"}


def test_a_node_between_two_joined_spark_nodes_joins_them():
    assert grouped([step("S1"), step("p", "S1"), step("S2", "S1 p")]) == {"pyspark_0": "S1 p S2"}


@pytest.mark.parametrize("tag", ["resources.big", "k8s_template.other", DEFAULT_TAG])
def test_a_node_that_asks_to_be_elsewhere_splits_the_spark_group(tag):
    nodes = [step("S1"), step("p", "S1", tags=tag), step("S2", "S1 p")]
    assert grouped(nodes) == {"pyspark_0": "S1", "p": "p", "pyspark_1": "S2"}


def test_a_transcoded_pair_is_an_edge():
    assert grouped([step("S1", "", "a@spark"), step("S2", "a@pandas")]) == {"pyspark_0": "S1 S2"}


def test_auto_fuses_chains_and_keeps_branches_apart():
    nodes = [step("a"), step("b", "a"), step("c", "a b")]
    nodes += [step("left", "c"), step("right", "c"), step("end", "left right")]
    assert grouped(nodes, "auto") == {
        "a_to_c": "a b c",
        "left": "left",
        "right": "right",
        "end": "end",
    }


def test_a_namespace_that_is_left_and_entered_again_is_split():
    nodes = [step("x", namespace="n"), step("y", "x"), step("z", "y", namespace="n.deep")]
    assert grouped(nodes, "namespace") == {"n_1": "x", "y": "y", "n_2": "z"}


def test_single_shares_a_task_with_spark_only_if_that_runs_in_a_pod():
    nodes = [step("a"), step("S1", "a"), step("b")]
    assert len(grouped(nodes, "single")) == 1
    assert grouped(nodes, "single", spark_in_pod=False) == {"a_to_b": "a b", "pyspark_0": "S1"}


@pytest.mark.parametrize("mode", MODES)
def test_a_group_tag_holds_in_every_mode(mode):
    nodes = [step("a", tags="group.mine"), step("b", "a", tags="group.mine"), step("c", "b")]
    assert grouped(nodes, mode) == {"mine": "a b", "c": "c"}


def test_an_impossible_group_is_refused_with_the_path_that_breaks_it():
    nodes = [
        step("a", tags="group.g"),
        step("b", "a"),
        step("c", "b"),
        step("d", "c", tags="group.g"),
    ]
    with pytest.raises(PluginError, match="the path a -> b -> c -> d leaves the group"):
        grouped(nodes)


def test_two_groups_that_wait_for_each_other_are_refused():
    nodes = [step("a", tags="group.g"), step("b", "a", tags="group.h")]
    nodes += [step("c", tags="group.h"), step("d", "c", tags="group.g")]
    with pytest.raises(PluginError, match=r"c -> group\.g -> b"):
        grouped(nodes)


def test_a_group_cannot_span_profiles():
    nodes = [step("a", tags="group.g"), step("b", tags="group.g resources.big")]
    with pytest.raises(PluginError, match="'a', 'b' ask for different resources"):
        grouped(nodes)


@pytest.mark.parametrize("mode", MODES)
def test_a_confirming_node_shares_a_task_with_the_readers(mode):
    nodes = [step("read", "parts"), step("work", "read"), step("done", "work", confirms=("parts",))]
    assert list(grouped(nodes, mode).values()) == ["read work done"]


def test_a_confirming_node_that_cannot_join_the_readers_is_refused():
    nodes = [step("read", "parts"), step("done", "read", tags="resources.big", confirms=("parts",))]
    with pytest.raises(PluginError, match="'done' confirms 'parts'"):
        grouped(nodes)
