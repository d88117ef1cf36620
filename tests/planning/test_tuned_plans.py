"""What measurements do to a plan's tasks and to their memory."""

import random

import pytest

from kedro_airflow_k8s.compiler import compile_plan
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.planning import planner
from kedro_airflow_k8s.planning.classify import DEFAULT_TAG
from kedro_airflow_k8s.planning.costs import mebibytes
from kedro_airflow_k8s.planning.modes import MODES
from kedro_airflow_k8s.planning.plan import Finding
from kedro_airflow_k8s.project.snapshot import Usage
from kedro_airflow_k8s.views.formats import plan_data, plan_text
from kedro_airflow_k8s.views.reasons import explain_nodes
from kedro_airflow_k8s.views.tuning import memory_advice
from tests.support.graphs import plan_of, step

SMALL, SLOW = Usage(0.01, 200, 5), Usage(60, 200, 5)
FORK = [step("a"), step("b", "a"), step("c", "a"), step("d", "b c")]
POD = {"image": "i", "namespace": "n"}


def tuned(nodes, usage=None, **run_config):
    """Nodes whose name starts with `wait` take a minute, and others no time, unless told."""
    known = {node.name: SLOW if node.name.startswith("wait") else SMALL for node in nodes}
    known = {name: each for name, each in (known | (usage or {})).items() if each}
    return plan_of(nodes, usage=known, **{"grouping": "auto"} | run_config)


def tasks(plan):
    return sorted(" ".join(sorted(n.name for n in task.group.nodes)) for task in plan.tasks)


def depth(plan):
    levels = {}
    for task in plan.tasks:
        levels[task.id] = 1 + max((levels[parent] for parent in task.upstream), default=0)
    return max(levels.values())


def fan(name, source, count):
    return [step(f"{name}_{i}", source) for i in range(count)]


def names(nodes):
    return " ".join(node.name for node in nodes)


def beside():
    return [*fan("wait", "", 4), *fan("small", "", 40)]


def inside_each_branch():
    for b in range(4):
        before, after = fan(f"pre{b}", f"first{b}", 4), fan(f"post{b}", f"wait{b}", 3)
        yield from (step(f"first{b}"), *before, step(f"wait{b}", names(before)), *after)
        yield from (step(f"aside{b}"), step(f"last{b}", f"{names(after)} aside{b} first{b}"))


def before_and_after_all():
    before = fan("pre", "first", 19)
    waits = [step(f"wait{b}", names(before[b::3])) for b in range(4)]
    after = [step(f"post{i}", names(waits[i % 3 :][:2])) for i in range(19)]
    return [step("first"), *before, *waits, *after, step("last", names(after))]


def joined_at_the_end():
    for b in range(4):
        yield from (*(own := fan(f"pre{b}", "", 9)), step(f"wait{b}", names(own)))
    yield from (step("join", "wait0 wait1 wait2 wait3"), *fan("report", "join", 3))


@pytest.mark.parametrize(
    ("shape", "count", "in_a_row"),
    [
        (beside, 4, 1),
        (inside_each_branch, 4, 1),
        (joined_at_the_end, 5, 2),
        (before_and_after_all, 6, 3),
    ],
)
def test_slow_branches_run_side_by_side_with_no_task_to_spare(shape, count, in_a_row):
    nodes = list(shape())
    for seed in range(10):
        dice = random.Random(seed)
        usage = {
            n.name: Usage(60 * n.name.startswith("wait") + dice.uniform(0, 0.2 if seed else 0), 200)
            for n in nodes
        }
        plan = tuned(nodes, usage)

        assert (len(plan.tasks), depth(plan)) == (count, in_a_row)
        assert plan_data(plan)["tuning"]["expected_seconds"] < 80 + 10 * in_a_row


def test_a_fork_is_fused_where_it_is_short_and_kept_where_it_is_long():
    nodes = [*FORK, step("wait1", "d"), step("wait2", "d")]

    plan = tuned(nodes, {"b": Usage(4, 200), "c": Usage(4, 200)})

    assert tasks(plan) == ["a b c d", "wait1", "wait2"]
    assert "hold up other work for longer than it saves" in plan_text(plan)
    assert "another task would take longer to start" in " ".join(explain_nodes(plan, "auto")["b"])


def test_many_middling_nodes_are_shared_out_among_some_tasks():
    nodes = fan("n", "", 200)
    plan = tuned(nodes, dict.fromkeys(names(nodes).split(), Usage(2, 200)))
    assert 8 <= len(plan.tasks) <= 25


def test_spark_and_other_nodes_share_a_task_only_in_a_pod_and_unless_a_tag_forbids_it():
    nodes = [step("S1"), step("p", "S1"), step("q", "p"), step("S2", "q S1"), step("r", "S2")]
    tagged = [*nodes[:-1], step("r", "S2", tags=DEFAULT_TAG)]

    assert tasks(tuned(nodes)) == ["S1 S2 p q r"]
    assert tasks(tuned(tagged)) == ["S1 S2 p q", "r"]
    assert tasks(tuned(nodes, spark={"type": "k8s"})) == ["S1", "S2", "p q", "r"]


@pytest.mark.parametrize(
    ("tags", "usage", "settings", "reason"),
    [
        ("group.own", SMALL, {}, "takes in only the nodes of its tag"),
        ("resources.big", SMALL, {"resources": {"big": {}}}, "different resources"),
        ("", None, {}, "the tuning file lacks"),
        ("", Usage(0.01, 900, 700), {}, "needs much memory"),
        ("", Usage(0.01, 200, 5, killed_at_mib=512), {}, "needs much memory"),
        ("", Usage(0.01, 400, 200), {"profile_defaults": {"limits": {"memory": "600Mi"}}}, "much"),
    ],
)
def test_a_node_that_must_keep_its_task_does_and_the_plan_says_why(tags, usage, settings, reason):
    plan = tuned([*FORK, step("own", "a", tags=tags)], {"own": usage}, **settings)

    assert tasks(plan) == ["a b c d", "own"]
    assert reason in plan_text(plan) and reason in " ".join(explain_nodes(plan, "auto")["own"])


@pytest.mark.parametrize(
    ("profile", "usage", "reason"),
    [
        ({"timeout": "60s"}, Usage(15, 200), "profile's timeout"),
        ({"runner": "thread"}, SMALL, "runner is not `sequential`"),
        ({"limits": {"memory": "2Gi"}}, Usage(0, 1500, 400), "too much memory"),
    ],
)
def test_fusing_does_not_put_a_task_at_odds_with_its_profile(profile, usage, reason):
    nodes, both = [step("S"), step("p", "S")], dict.fromkeys("Sp", usage)
    assert tasks(tuned(nodes, both)) == ["S p"]

    plan = tuned(nodes, both, profile_defaults=profile)

    assert tasks(plan) == ["S", "p"] and reason in plan_text(plan)


@pytest.mark.parametrize(("limits", "most"), [({}, 2), ({"memory": "4Gi"}, 7)])
def test_branches_that_each_hold_data_are_not_all_put_in_one_process(limits, most):
    nodes = fan("n", "", 20)
    usage = dict.fromkeys(names(nodes).split(), Usage(0.01, 600, 400))

    plan = tuned(nodes, usage, profile_defaults={"limits": limits})

    assert 1 < max(len(task.group.nodes) for task in plan.tasks) <= most


def test_what_branches_build_up_node_by_node_counts_against_the_limit_and_towards_the_size():
    nodes = [step(f"{c}{i}", f"{c}{i - 1}" if i else "") for c in "ab" for i in range(10)]
    usage = {node.name: Usage(0.01, 240 + 40 * int(node.name[1]), 40) for node in nodes}

    assert len(tuned(nodes, usage, profile_defaults={"limits": {"memory": "1Gi"}}).tasks) == 2
    (fused,) = tuned(nodes, usage).tasks
    assert mebibytes(fused.memory["requests"]) > 200 + 400 + 400


@pytest.mark.parametrize("mode", sorted(MODES.keys() - {"auto"}))
def test_other_modes_do_not_regroup(mode):
    nodes = [*FORK, step("wait1", "d"), step("wait2", "d")]
    assert tasks(tuned(nodes, grouping=mode)) == tasks(plan_of(nodes, grouping=mode))


def test_if_fusing_would_make_a_fault_no_plan_is_fused_here_or_on_the_cluster():
    def refuse_one_task(plan):
        return [Finding("It is too large.", fatal=True)] * (len(plan.tasks) == 1)

    snapshot, settings = tuned(FORK).snapshot, PluginConfig(run_config={"grouping": "auto"})
    for on_cluster in (True, False):
        plan = planner.make_plan(snapshot, settings.run_config, on_cluster, refuse_one_task)

        assert tasks(plan) == ["a", "b", "c", "d"]
        assert "since the plan would fail: It is too large." in plan_text(plan)


def workflow_of(nodes, usage, **run_config):
    config = PluginConfig(run_config=POD | run_config)
    return compile_plan(plan_of(nodes, usage=usage, **run_config), config, "d", None).workflow


ON_CLUSTER, LOCAL = Usage(1, 1000, 5, on_cluster=True), Usage(1, 1000, 5)
TEMPLATE = "spec: {containers: [{name: base, resources: {limits: {memory: 1Gi}}}]}"
OWN_FIELDS = {"spec": {"containers": [{"resources": {"limits": {"memory": "1Gi"}}}]}}


@pytest.mark.parametrize(
    ("usage", "profile", "requested", "limit"),
    [
        (ON_CLUSTER, {}, "1536Mi", "2Gi"),
        (LOCAL, {}, "1536Mi", None),
        (Usage(killed_at_mib=2048), {}, "3Gi", None),
        (ON_CLUSTER._replace(killed_at_mib=2048), {}, "3Gi", "4Gi"),
        (ON_CLUSTER, {"requests": {"memory": "100Mi"}}, "100Mi", "2Gi"),
        (ON_CLUSTER, {"requests": {"memory": "8Gi"}}, "8Gi", "8Gi"),
        (ON_CLUSTER, {"limits": {"memory": "512Mi"}}, None, "512Mi"),
        (ON_CLUSTER, {"on_oom": {"max": "1800Mi"}}, "1536Mi", None),
        (ON_CLUSTER, {"runner": "parallel"}, "1536Mi", None),
        (ON_CLUSTER, {"unchecked_pod_fields": OWN_FIELDS}, None, None),
    ],
)
def test_a_pod_gets_the_memory_that_its_profile_leaves_open(usage, profile, requested, limit):
    resources = (
        workflow_of([step("a")], {"a": usage}, profile_defaults=profile).pod_of("a").resources
    )

    sizes = [resources.get(bound, {}).get("memory") for bound in ("requests", "limits")]
    assert sizes == [requested, limit]


def test_each_task_has_its_own_size_beside_the_profiles_other_resources():
    usage = {"a": LOCAL, "b": SMALL}
    workflow = workflow_of(FORK[:3], usage, profile_defaults={"requests": {"cpu": 1}})

    assert [workflow.pod_of(task).resources["requests"] for task in "abc"] == [
        {"cpu": "1", "memory": "1536Mi"},
        {"cpu": "1", "memory": "320Mi"},
        {"cpu": "1"},
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"kubernetes_pod_templates": {"__default__": {"template": TEMPLATE}}},
        {"spark": {"type": "k8s", "cluster_config": {"limits": {"memory": "2Gi"}}}},
    ],
)
def test_a_template_or_sparks_settings_keep_their_say(settings):
    sized, plain = (workflow_of([step("S")], u, **settings) for u in ({"S": ON_CLUSTER}, {}))
    assert sized == plain


def test_a_template_that_only_has_the_word_resources_leaves_the_size_open():
    labelled = {"__default__": {"template": "metadata: {labels: {team: human-resources}}"}}
    workflow = workflow_of([step("a")], {"a": ON_CLUSTER}, kubernetes_pod_templates=labelled)
    assert "memory" in workflow.pod_of("a").resources["requests"]


def test_sizes_do_not_change_what_savepoints_depend_on():
    caching = {"url": "s3://bucket/savepoints"}
    sized, plain = (workflow_of([step("a")], u, caching=caching) for u in ({"a": ON_CLUSTER}, {}))

    assert sized.pod_of("a") != plain.pod_of("a")
    assert [sized.spec_of(t) for t in ("a", "check_savepoints")] == [
        plain.spec_of(t) for t in ("a", "check_savepoints")
    ]


@pytest.mark.parametrize(
    ("usage", "proposal", "warns"),
    [
        (LOCAL, "{requests: {memory: 1536Mi}, limits: {memory: 4Gi}}", False),
        (ON_CLUSTER, "{requests: {memory: 1536Mi}, limits: {memory: 2Gi}}", False),
        (Usage(1, 5000), "{requests: {memory: 7Gi}, limits: {memory: 10Gi}}", True),
        (Usage(killed_at_mib=4096), "{requests: {memory: 6Gi}, limits: {memory: 8Gi}}", True),
    ],
)
def test_with_inits_sizes_a_setting_is_proposed_and_a_low_limit_is_a_warning(
    usage, proposal, warns
):
    own = {"profile_defaults": {"requests": {"memory": "512Mi"}, "limits": {"memory": "4Gi"}}}
    plan = plan_of([step("a")], usage={"a": usage}, **own)

    lines, warnings = memory_advice(plan, PluginConfig(run_config=own).run_config)

    assert not plan.tasks[0].memory and len(warnings) == warns
    assert f"`resources: {{__default__: {proposal}}}`" in (warnings or lines)[-1]
