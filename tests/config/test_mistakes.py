"""A mistake in the settings is reported with its file, its key and a remedy."""

import json

import pytest


def profile(text):
    return f"resources: {{big: {{{text}}}}}"


def template(text):
    return f"kubernetes_pod_templates: {{t: {{template: {json.dumps(text)}}}}}"


MISTAKES = [
    ("imgae: a", "run_config.imgae", "Did you mean 'image'?"),
    ("cron_expression: 61 * * * *", "cron_expression", "not a cron line"),
    ("cron_expression: daily", "cron_expression", "@daily"),
    ("start_date: 01/02/2024", "start_date", "ambiguous"),
    ("start_date: 2024111", "start_date", "ambiguous"),
    ("start_date: 20240230", "start_date", "not a valid date"),
    ("end_date: 2023-01-01", "run_config", "before `start_date`"),
    ("timezone: CEST", "timezone", "Europe/Warsaw"),
    ("catchup: true", "catchup", "start_date"),
    ("image: 'a:${commit_id}'", "image", "KEDRO_CONFIG_COMMIT_ID"),
    ('description: "a\\0"', "description", "NUL"),
    ("macro_params: [prev_ds]", "macro_params[0]", "prev_data_interval_start_success"),
    ("failure_handlers: [{type: mail, connection_id: c}]", "[0].type", "'slack'"),
    ("secrets: [{secret: s, deploy_type: volume}]", "secrets[0]", "absolute folder"),
    ("secrets: [{secret: s, key: k, deploy_target: /a}]", "secrets[0]", "deploy_type: volume"),
    ("schedule_on_assets: ['postgres://db/table']", "assets[0]", "database/schema/table"),
    ("schedule_on_assets: ['airflow://x']", "assets[0]", "refuses"),
    (profile("requests: {memory: 4GB}"), "big.requests.memory", "write 4Gi"),
    (profile("requests: {memory: 512m}"), "big.requests.memory", "write 512Mi"),
    (profile("requests: {cpu: 2}, limits: {cpu: 500m}"), "big.requests.cpu", "above its limit"),
    (profile("limits: {gpu: 1}"), "big.limits.gpu", "nvidia.com/gpu"),
    (profile("limits: {nvidia.com/gpu: 0.5}"), "nvidia.com/gpu", "whole number"),
    (profile("requests: {a.io/gpu: 1}, limits: {a.io/gpu: 2}"), "a.io/gpu", "equal its limit"),
    (profile("labels: {team: data science}"), "big.labels.team", "legal label"),
    (profile("tolerations: [{operator: Exists, value: a}]"), "tolerations[0]", "no `value`"),
    (profile("timeout: soon"), "big.timeout", "90s"),
    (profile("affinity: {node_affinity: {}}"), "affinity.node_affinity", "'nodeAffinity'?"),
    (profile("security_context: {runAsUser: root}"), "context.runAsUser", "integer"),
    (profile("container_security_context: {fsGroup: 1}"), "context.fsGroup", "unknown key"),
    (profile("volumes: [{name: v, emptyDir: {sizeLimit: 1GB}}]"), "sizeLimit", "write 1Gi"),
    (profile("volume_mounts: [{name: v}]"), "volume_mounts[0].mountPath", "is required"),
    (profile("operator_args: {get_log: true}"), "args.get_log", "'get_logs'?"),
    (profile("operator_args: {task_id: a}"), "args.task_id", "plugin sets this"),
    (profile("operator_args: {env_vars: {}}"), "args.env_vars", "profile's `env`"),
    (profile("operator_args: {on_finish_action: keep}"), "on_finish_action", "'keep_pod'"),
    (
        "profile_defaults: {limits: {cpu: 1}}, " + profile("requests: {cpu: 2}"),
        "big.requests.cpu",
        "with profile_defaults",
    ),
    ("dag_args: {schedule: '@daily'}", "dag_args.schedule", "cron_expression"),
    ("dag_args: {fail_fast: true}", "dag_args.fail_fast", "only one of Airflow 2 and 3"),
    ("dag_args: {dagrun_timeout: long}", "dagrun_timeout", "not a duration"),
    ("dag_args: {default_args: {retrys: 1}}", "default_args.retrys", "'retries'?"),
    ("dag_args: {owner_links: {me: here}}", "owner_links.me", "mailto"),
    (template("metadata:\n  name: {{{{ ds }}}}"), "t.template", "write {{ x }} for {{{{ x }}}}"),
    (template("spec:\n  hostname: {PVC_NAME}"), "t.template", "write {{ pvc_name }}"),
    (template("spec:\n  hostname: a-{make('{{ ds }}')}"), "t.template", "f-string"),
    (template("spec:\n  securityContext: {{}}"), "t.template", "write {} for {{}}"),
    (template("spec:\n  hostname: {{ prev_ds }}"), "t.template", "Airflow 3 dropped 'prev_ds'"),
    (template("spec:\n  hostname: {{ runid }}"), "t.template", "'run_id'?"),
    (template("spec:\n  hostname: {{ ds | uper }}"), "t.template", "No filter named 'uper'"),
    (template('a: {{- with secret "x" -}}'), "t.template", "{% raw %}"),
    (template("spec:\n  a: 1\n b: 2"), "t.template", "near its line 3: not valid YAML"),
    (template("spec:\n  containers: [{envs: []}]"), "t.template", "containers[0].envs: unknown"),
    (template("- name: base"), "t.template", "expected keys such as `spec:`"),
    (template("{{" + "(" * 3000 + "}}"), "t.template", "nested too deeply"),
    (template("metadata:\n  labels: {a: b c}"), "t.template", "labels.a: 'b c' is not a legal"),
]


@pytest.mark.parametrize(("setting", "key", "remedy"), MISTAKES, ids=lambda text: text[:30])
def test_a_mistake_is_named_with_its_place_and_remedy(refusal, setting, key, remedy):
    message = refusal(f"host: http://a\nrun_config: {{{setting}}}")
    assert "conf/base/airflow-k8s.yaml:2: run_config" in message
    assert f"{key}: " in message
    assert remedy in message


@pytest.mark.parametrize(
    "text",
    [
        "type: Pod\nspec:\n  securityContext: {fsGroup: {{ var.value.group }}}",
        "spec:\n{% if ds %}\n  hostname: a\n{% endif %}{% if not ds %}\n  hostname: b\n{% endif %}",
        "metadata:\n  annotations:\n    a: '${HOME} {% raw %}{name} {{ .Data }}{% endraw %}'",
        "metadata:\n  labels: {{ dag_run.conf.labels | tojson }}  # {note}",
        "metadata:\n  labels:\n    {{ ds }}: a\n    {{ ts_nodash }}: b",
    ],
)
def test_a_template_that_would_run_is_accepted(load, text):
    run = load(f"run_config: {{{template(text)}}}").run_config
    assert run.kubernetes_pod_templates["t"].template == text


def test_no_mistake_hides_another_and_each_is_told_once(refusal):
    base = """\
        run_config:
          catchup: true
          resources:
            big:
              requests: {cpu: 2, memory: 4GB}
              limits: {cpu: 1}
              lables: {}
              volume_mounts: [{name: v}]
        pipelines:
          a: {timezone: Mars}
          b: {}
    """
    message = refusal(base, **{"prod/airflow-k8s.yml": "run_config:\n  cron_expression: often"})
    places = [line.split(": ")[:2] for line in message.split("\n  - ")[1:]]
    assert sorted(places) == [
        ["conf/base/airflow-k8s.yaml:10", "pipelines.a.timezone"],
        ["conf/base/airflow-k8s.yaml:2", "run_config.catchup"],
        ["conf/base/airflow-k8s.yaml:5", "run_config.resources.big.requests.cpu"],
        ["conf/base/airflow-k8s.yaml:5", "run_config.resources.big.requests.memory"],
        ["conf/base/airflow-k8s.yaml:7", "run_config.resources.big.lables"],
        ["conf/base/airflow-k8s.yaml:8", "run_config.resources.big.volume_mounts[0].mountPath"],
        ["conf/prod/airflow-k8s.yml:2", "run_config.cron_expression"],
    ]


def test_the_command_adds_tags_that_name_no_profile_and_writes_nothing(make_project):
    source = "pipeline = Pipeline([node(lambda: 1, None, 'a', name='n', tags='resources.bgi')])"
    project = make_project(source, config="run_config: {resources: {big: {retrys: 1}}}")
    result = project.cli("compile", check=False)
    assert result.returncode == 1
    assert "Did you mean 'retries'?" in result.stderr
    assert "resources.bgi on 'n' names no profile" in result.stderr
    assert "Traceback" not in result.output
    assert not (project.path / "dags").exists()


@pytest.mark.parametrize(
    "setting",
    [
        "host: https://me:MARKER@airflow",
        "run_config: {storage: {url: 's3://me:MARKER@bucket'}}",
        "run_config: {schedule_on_assets: ['sftp://me:MARKER@host/a']}",
    ],
)
def test_a_password_in_a_url_is_refused_and_not_repeated(refusal, setting):
    assert "MARKER" not in refusal(setting)


BOMB = "_a0: &a0 [x, x]\n" + "".join(f"_a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# padding\n" * 200_000, "over 1 MiB"),
        ("- " * 200_000, "levels deep"),
        ("a: " + "[" * 200_000, "nest"),
        (BOMB, "aliases are expanded"),
        ("a: &a [*a]", "aliases are expanded"),
        ("host: a\nhost: b", ":2: 'host' is set twice"),
        ("run_config:\n  cron_expression: @daily", "quote values"),
        ("run_config:\n\timage: a", ":2: not valid YAML. The line is indented with a tab"),
        ("host:\xa0http://a\noutput: b", ":1: not valid YAML. The line has a no-break space"),
        ("```yaml\noutput: b\n```", "Markdown"),
        ("- host", "expected keys"),
        ("host: !!python/name:os.getcwd", "not supported"),
        (b"host: \xff\xfe\x00", "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_holds_no_settings_is_refused(refusal, content, cause):
    message = refusal(content)
    assert message.startswith("conf/base/airflow-k8s.yaml")
    assert cause in message


def test_two_files_of_one_environment_may_not_disagree(refusal):
    message = refusal("output: a", **{"base/airflow-k8s.yml": "output: b"})
    assert "airflow-k8s.yml:1: output: also set in conf/base/airflow-k8s.yaml:1" in message
