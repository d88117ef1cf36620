"""`type: custom`: a project's own factory, written for version 0.8."""

import json
import shlex

import pytest

from tests.spark.machine import Machine
from tests.spark.projects import (
    CONF,
    FACTORY,
    GREETING,
    HOOKS,
    NO_WORK,
    ONLY_SPARK,
    expected_report,
    report_in,
)
from tests.support.processes import ROOT


@pytest.fixture
def project(make_project, tmp_path):
    files = {"src/tiny/factory.py": FACTORY}
    project = make_project(ONLY_SPARK, hooks=HOOKS, parameters="count: 1", files=files)
    spark = {
        "type": "our-own",
        "operator_factory": "tiny.factory.Factory",
        "region": "north",
        "artifacts_path": str(tmp_path / "artifacts"),
        "conf": CONF,
        "cluster_config": {"size": 2, "command": "true"},
    }
    project.configure(spark=spark, env_vars=["GREETING"])
    return project


def upload(project):
    project.cli("upload-pipeline", "-o", project.path / "dags")
    return project.path / "dags" / "tiny.py"


@pytest.mark.slow
@pytest.mark.extended
def test_a_job_outside_kubernetes_and_its_executor_run_the_archive_that_the_run_names(
    project, airflow3, tmp_path
):
    machine = Machine(tmp_path / "machine", SPARK_SCALA_VERSION="2.12")
    command = f"{shlex.join(machine.prefix)} spark-submit --master 'local-cluster[1,1,1024]' {{}}"
    project.configure(spark={"cluster_config": {"command": command}}, code={"ship": True})
    project.configure(storage={"url": str(tmp_path / "store")})
    dag = upload(project)
    installed = {file.name for file in dag.parent.iterdir()}
    project.edit("src/tiny/nodes.py", 'return os.environ.get("GREETING")', 'return "edited"')
    archive = json.loads(project.cli("code", "list", "--json").stdout)["archive"]
    project.cli("code", "upload")

    dag_run = airflow3.run(dag, conf={"kedro_code": archive}, variables={"GREETING": GREETING})

    assert dag_run.state == "success", dag_run
    assert report_in(dag_run.logs["job-pyspark_0"])["executor"] == "edited"
    assert {file.name for file in upload(project).parent.iterdir()} == installed


@pytest.mark.slow
@pytest.mark.extended
def test_an_old_factory_runs_with_the_runs_parameters_on_a_cluster_that_lacks_the_project(
    project, airflow2, tmp_path
):
    # Nothing runs the init script, as on a cluster that was running before. The executor is a
    # process of its own, which gets the project from the driver.
    master = "local-cluster[1,1,1024]"
    machine = Machine(tmp_path / "machine", SPARK_SCALA_VERSION="2.12")
    command = f"{shlex.join(machine.prefix)} spark-submit --master '{master}' {{}}"
    project.configure(spark={"cluster_config": {"command": command}})
    dag_run = airflow2.run(upload(project), conf={"count": 4}, variables={"GREETING": GREETING})

    assert dag_run.state == "success", dag_run
    # `finish_run` and `down` do not wait for each other.
    order = [task for task in dag_run.logs if task != "finish_run"]
    assert order[:3] == ["up", "job-pyspark_0", "down"]
    assert "tiny north 3\n" in dag_run.logs["up"]
    assert report_in(dag_run.logs["job-pyspark_0"]) == expected_report(master)


@pytest.mark.slow
def test_a_job_that_cannot_be_told_its_parameters_fails_rather_than_run_without(project, airflow3):
    dag_run = airflow3.run(upload(project), variables={"GREETING": GREETING})
    assert (dag_run.state, dag_run.states["down"]) == ("failed", "success")
    assert "give the job the argument KEDRO_TASK_ARGUMENT" in dag_run.logs["job-pyspark_0"]


@pytest.mark.slow
def test_a_factorys_operators_do_nothing_when_there_is_no_work(project, airflow):
    project.configure(spark={"cluster_config": {"command": "false"}})
    dag = upload(project)
    dag.write_text(dag.read_text() + NO_WORK)
    dag_run = airflow.run(dag)
    assert dag_run.state == "success", dag_run
    assert "tiny north 3\n" not in dag_run.logs["up"]


@pytest.mark.slow
def test_a_factorys_imports_cannot_clash_with_the_dags_own_names(project, airflow3):
    clashing = "import datetime\n{0}from time import *\n{0}DAG = json = Pod = None\n{0}try:"
    project.edit("src/tiny/factory.py", "try:", clashing.format(" " * 12))
    delay = "dag=dag, retry_delay=datetime.timedelta(seconds=7), execution_timeout=timedelta(1), "
    project.edit(
        "src/tiny/factory.py", 'trigger_rule="all_done"', f'{delay}trigger_rule="all_done"'
    )
    project.edit(
        "src/tiny/nodes.py", "both([])", "both([]) + Pipeline([node(lambda: 1, None, 'x')])"
    )
    tasks = airflow3.load_one(upload(project), variables={"GREETING": ""})["tasks"]
    assert (tasks["down"]["class"], tasks["down"]["trigger_rule"]) == ("BashOperator", "all_done")
    assert sum(task["pod"] is not None for task in tasks.values()) == 1


@pytest.mark.slow
def test_a_factorys_dag_can_be_copied_and_its_functions_have_source(project, airflow2):
    imports = "import airflow.providers.cncf.kubernetes\n{0}def go(): return 'gone'\n{0}try:"
    project.edit("src/tiny/factory.py", "try:", imports.format(" " * 12))
    project.edit("src/tiny/factory.py", 'trigger_rule="all_done"', "on_success_callback=go")
    script = """
        import copy, inspect, runpy, sys
        names = runpy.run_path(sys.argv[1])
        copy.deepcopy(names["dag"])
        print(inspect.getsource(names["dag"].get_task("down").on_success_callback))
        print(names["WORKFLOW"].providers)
    """
    printed = airflow2.script(script, upload(project)).stdout
    assert "return 'gone'" in printed and "'cncf.kubernetes': '10.5'" in printed


def test_a_factory_that_returns_no_operator_is_named_and_nothing_is_written(project):
    project.edit("src/tiny/factory.py", """'BashOperator(task_id="down",""", "'(((")
    result = project.cli("compile", check=False)
    assert result.returncode == 1
    assert "tiny.factory.Factory failed in delete_cluster_operator: SyntaxError" in result.stderr
    assert not (project.path / "dags").exists()


@pytest.mark.slow
def test_the_argument_goes_to_the_mark_or_else_to_where_each_service_takes_arguments(airflow2):
    source = """
        import json, sys
        from types import SimpleNamespace
        from kedro_airflow_k8s.operators.factory import pass_argument

        operators = [SimpleNamespace(**fields) for fields in json.load(sys.stdin)]
        print(json.dumps([pass_argument(o, "a.py", "VALUE") and vars(o) for o in operators]))
    """
    main = {"main_python_file_uri": "a.py"}
    cases = [
        ({"file": "a.py", "args": ["-v", "KEDRO_TASK_ARGUMENT"]}, {"args": ["-v", "VALUE"]}),
        ({"application": "a.py", "application_args": None}, {"application_args": ["VALUE"]}),
        ({"job": {"pyspark_job": main}}, {"job": {"pyspark_job": main | {"args": ["VALUE"]}}}),
        ({"steps": [["spark-submit", "a.py"]]}, {"steps": [["spark-submit", "a.py", "VALUE"]]}),
        ({"command": "cat a.py"}, None),
    ]
    given = json.dumps([fields for fields, _ in cases])
    printed = airflow2.script(source, input=given, env={"PYTHONPATH": ROOT}).stdout
    assert json.loads(printed.splitlines()[-1]) == [
        fields | changes if changes else False for fields, changes in cases
    ]
