"""A file within the limits gives a result or a refusal, however much it repeats.

These files would take minutes or gigabytes if the work grew faster than they do.
"""

import pytest

from kedro_airflow_k8s.config import mistakes
from kedro_airflow_k8s.config.pods import Profile
from kedro_airflow_k8s.errors import PluginError
from tests.support.graphs import plan_of, step

LONG = 300_000


def mapping(entry, count):
    return "{" + ", ".join(entry.replace("#", str(i)) for i in range(count)) + "}"


def repeated(item, count):
    return f"[{', '.join([item] * count)}]"


def settings(shared, own="", count=0):
    return f"run_config: {{{shared}}}\npipelines: {mapping('p#: {' + own + '}', count)}"


def template(text):
    return settings(f"kubernetes_pod_templates: {{t: {{template: '{text}'}}}}")


def test_unclosed_placeholders_stay_as_text(load):
    unclosed = "${a|" * 200_000

    config = load(settings(f"description: '${{a|b}}{unclosed}'"))

    assert config.run_config.description == "b" + unclosed


def test_profiles_that_pipelines_inherit_are_checked_once(load, monkeypatch):
    checked = []
    monkeypatch.setattr(Profile, "conflicts", lambda given: checked.append(given) or ())
    shared = f"profile_defaults: {{limits: {{cpu: 1}}}}, resources: {mapping('r#: {}', 300)}"

    config = load(settings(shared, "resources: {r1: {retries: #}}", 300))

    assert len(checked) < 10 * (300 + 300)
    profiles = config.pipelines["p7"].profiles
    assert (profiles["r1"].retries, profiles["r2"].retries) == (7, None)
    assert profiles["r1"].limits == profiles["r2"].limits == {"cpu": "1"}


def test_a_pipelines_own_defaults_are_compared_with_inherited_profiles(refusal):
    shared = "profile_defaults: {limits: {cpu: 4}}, resources: {big: {requests: {cpu: 2}}}"

    assert "above its limit 1" in refusal(
        settings(shared, "profile_defaults: {limits: {cpu: #}}", 2)
    )


ENV = f"profile_defaults: {{env: {mapping('v#: x', 1000)}}}"
SMALL_BOMB = f"{{_#: &a {repeated('x' * 3000, 1)}, _b: &b {repeated('*a', 50)}, _c: [*b, *b, *b]}}"
TOO_MUCH = {
    "aliases of long text": (
        settings(f"description: &t {'x' * LONG}, env_vars: {repeated('*t', 10_000)}"),
        "repeat less of it with aliases",
    ),
    "values under a long key": (f"? {'k' * LONG}\n: {repeated('1', 10_000)}", "Shorten long text"),
    "pipelines that change a large section": (
        settings(ENV, "profile_defaults: {retries: 1}", 1000),
        "A pipeline copies each section",
    ),
    "profiles over large defaults": (
        settings(f"{ENV}, resources: {mapping('r#: {retries: 1}', 1000)}"),
        "Each profile copies `profile_defaults`",
    ),
    "Jinja": (template("{{ds}}" * 150_000), "use less Jinja"),
    "aliases in many templates": (
        settings("kubernetes_pod_templates: " + mapping(f"t#: {{template: '{SMALL_BOMB}'}}", 50)),
        "repeat less of it with aliases",
    ),
    "long tags": (f"%TAG ! {'a' * LONG}\n---\n_a: {repeated('!a b', 10_000)}", "YAML tags"),
    "many tags": ("".join(f"%TAG !{i}! a\n" for i in range(60_000)) + "---\n", "YAML tags"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_settings_that_stand_for_too_much_are_refused_with_the_cause(refusal, case):
    content, remedy = TOO_MUCH[case]

    message = refusal(content)

    assert "more than 500,000 values" in message
    assert remedy in message


def test_the_files_of_all_environments_count_together(load, refusal):
    third = f"_a: &a {'x' * LONG}\n_b: {repeated('*a', 18)}"
    others = {"prod/airflow-k8s.yaml": third}
    load(third, **others)

    assert "more than 500,000" in refusal(third, **others, **{"prod/airflow-k8s-2.yaml": third})


WRONG = {
    "url": (settings(f"image: '!{'://' * LONG}'"), "not an image reference"),
    "store": (settings(f"storage: {{url: 's3://{':' * LONG}?'}}"), "free of passwords"),
    "asset": (settings(f"schedule_on_assets: ['s3://{':' * LONG}']"), "refuses this URI"),
    "quantity": (settings(f"volume: {{size: {'1' * LONG}x}}"), "not a Kubernetes quantity"),
    "devices": (settings("profile_defaults: {limits: {a.com/gpu: 1e99}}"), "too large"),
    "base 60": (settings(f"startup_timeout: {'1:' * LONG}1"), "expected a valid integer"),
    "placeholders": (settings(f"description: '{'${commit_id}' * 20_000}'"), "is not set"),
    "raw blocks": (template("{% raw %}" * 50_000), "not valid Jinja"),
    "inherited": (settings(f"image: '{'!' * LONG}'", "namespace: a", 100), "run_config.image"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_huge_wrong_value_is_one_short_mistake(refusal, case):
    content, cause = WRONG[case]

    message = refusal(content)

    assert cause in message
    assert len(message) < 2100 and "mistakes" not in message


def test_a_templates_arithmetic_is_left_to_airflow(load):
    text = "metadata: {name: a{{ 9 ** (9 ** 9) }} }"

    assert load(template(text)).run_config.kubernetes_pod_templates["t"].template == text


def test_of_thousands_of_mistakes_the_first_are_listed_with_suggestions(refusal, monkeypatch):
    asked, suggest = [], mistakes.suggest
    monkeypatch.setattr(mistakes, "suggest", lambda *given: asked.append(1) or suggest(*given))

    heading, *lines = refusal(settings(f"resources: {mapping('r#: {lables#: 1}', 3000)}")).split(
        "\n"
    )

    assert "more than 100 mistakes" in heading
    assert len(lines) == 100 and all("Did you mean 'labels'?" in line for line in lines)
    assert len(asked) <= 500


def test_a_mistake_that_many_pipelines_inherit_is_reported_once(refusal):
    assert refusal(settings("imagee: a", "namespace: a", 600)).endswith(
        "conf/base/airflow-k8s.yaml:1: run_config.imagee: unknown key. Did you mean 'image'?"
    )


def test_thousands_of_mounts_are_not_each_compared_with_thousands_of_volumes():
    volumes = [{"name": f"disk-{i}"} for i in range(2500)]
    mounts = [{"name": f"dsik-{i}", "mountPath": f"/{i}"} for i in range(2500)]

    with pytest.raises(PluginError) as caught:
        plan_of([step("a")], profile_defaults={"volumes": volumes, "volume_mounts": mounts})

    assert str(caught.value).count("names no volume") == 2500
    assert str(caught.value).count("Did you mean") == 1
