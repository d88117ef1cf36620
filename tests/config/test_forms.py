"""Files as people write them give the same settings as the clean form."""

import codecs
from datetime import date

import pytest

CLEAN = """\
host: https://airflow.example
run_config:
  image: shop:1
  description: Zażółć
  start_date: "20240131"
  cron_expression: "0 2 * * *"
  image_pull_secrets: a,b
  startup_timeout: 30
  volume:
    skip_init: true
  resources:
    __default__:
      requests:
        cpu: "1"
      labels:
        release: "1.10"
        billed: "no"
  kubernetes_pod_templates:
    proxy:
      template: |
        spec:
          hostname: box
"""


@pytest.mark.parametrize(
    "written",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        "---\n" + CLEAN + "...\n",
        CLEAN + "  secrets:\n  spark:\n  storage:\n  queues:\n  dag_args:\npipelines:\noutput:\n",
        CLEAN + "output: False\n",
        CLEAN.replace("      labels:", "      limits:\n        cpu:\n      labels:"),
        CLEAN.replace('"1"', "1").replace('"1.10"', "1.10").replace('"no"', "no"),
        CLEAN.replace("true", "yes").replace(": 30", ': "30"'),
        CLEAN.replace("a,b", "a, b"),
        CLEAN.replace("a,b", "[a, b]"),
        CLEAN.replace("0 2 *", " 0  2 *"),
        CLEAN.replace("startup_timeout", "startup_time"),
        "_shared: &shared {cpu: 1}\n" + CLEAN.replace('cpu: "1"', "<<: *shared"),
        *(
            CLEAN.replace('"20240131"', day)
            for day in ("20240131", "2024-01-31", "2024/1/31", "2024-01-31T00:00:00")
        ),
    ],
    ids=lambda _: "",
)
def test_another_spelling_gives_the_same_settings(load, written):
    assert load(written).model_dump() == load(CLEAN).model_dump()


def test_the_clean_form_means_what_it_says(load):
    run = load(CLEAN).run_config
    assert run.start_date == date(2024, 1, 31)
    assert run.image_pull_secrets == ["a", "b"]
    assert run.profiles["__default__"].labels == {"release": "1.10", "billed": "no"}


@pytest.mark.parametrize("extension", ["yml", "YAML"])
def test_any_extension_is_read_and_an_empty_file_changes_nothing(load, extension):
    files = {f"base/airflow-k8s.{extension}": CLEAN, "prod/airflow-k8s.yaml": "# Nothing yet.\n"}
    assert load(**files) == load(CLEAN)


def test_an_environment_merges_deeply_over_base(load):
    prod = """
        run_config:
          cron_expression: null
          image_pull_secrets: [c]
          volume:
          resources:
            __default__: {requests: {memory: 1Gi}, labels: {billed: }}
    """
    run = load(CLEAN, **{"prod/airflow-k8s.yml": prod}).run_config
    assert (run.image, run.cron_expression, run.volume.skip_init) == ("shop:1", None, True)
    assert run.image_pull_secrets == ["c"]
    assert run.profiles["__default__"].requests == {"cpu": "1", "memory": "1Gi"}
    assert run.profiles["__default__"].labels == {"release": "1.10"}


def test_a_pipeline_and_a_profile_keep_what_they_do_not_set(load):
    config = load("""
        run_config:
          image: shop:1
          profile_defaults: {retries: 2, requests: {cpu: 1}, operator_args: {retry_delay: 1m}}
          resources: {big: {requests: {memory: 8Gi}}, empty: }
        pipelines:
          training: {resources: {big: {retries: 0}}}
    """)
    run = config.for_pipeline("training").run_config
    assert run.image == "shop:1"
    assert run.profiles["big"].requests == {"cpu": "1", "memory": "8Gi"}
    assert (run.profiles["big"].retries, run.profiles["empty"].retries) == (0, 2)
    assert run.profiles["big"].operator_args["retry_delay"].total_seconds() == 60
    assert config.for_pipeline("other").run_config.profiles["big"].retries == 2


def test_placeholders_come_from_the_environment_or_their_fallback(load, monkeypatch):
    monkeypatch.setenv("KEDRO_CONFIG_BRANCH_NAME", "a: 'b")
    monkeypatch.setenv("KEDRO_CONFIG_USER", "1000")
    run = load("""
        run_config:
          image: shop:${commit_id|dirty}
          description: ${branch_name|none} $${branch_name} ${HOME} ${unset} $(x)
          profile_defaults:
            security_context:
              runAsUser: ${user}
    """).run_config
    assert run.image == "shop:dirty"
    assert run.description == "a: 'b ${branch_name} ${HOME} ${unset} $(x)"
    assert run.profile_defaults.security_context == {"runAsUser": 1000}


def test_a_piece_of_a_manifest_gets_the_types_of_its_fields(load):
    profile = load("""
        run_config:
          profile_defaults:
            volumes: [{name: v, configMap: {name: 2024, defaultMode: 0644, optional: yes}}]
    """).run_config.profile_defaults
    source = {"name": "2024", "defaultMode": 0o644, "optional": True}
    assert profile.volumes == [{"name": "v", "configMap": source}]
