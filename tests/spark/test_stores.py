"""Spark's hand-offs reach an object store: from one pod by fsspec, and else by a connector."""

import json
import zipfile
from types import SimpleNamespace

import pytest

from kedro_airflow_k8s.doctor.spark import spark_problems
from kedro_airflow_k8s.files import urls
from kedro_airflow_k8s.runtime import hadoop_connectors, spark_folders
from kedro_airflow_k8s.runtime.spark_driver import _with_own_packages
from tests.support.graphs import step
from tests.support.processes import environment, run
from tests.support.tasks import run_task
from tests.workflow.compiling import plan_for

SPARK = "kedro-airflow-k8s.group.pyspark"
SOURCE = """
    from pyspark.sql import SparkSession

    def make():
        spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
        return spark.getOrCreate().range(0, 3, 1, 2).selectExpr("date'0001-01-01' + int(id) as day")

    def tell(days):
        return [row[0] for row in days.selectExpr("string(day)").collect()]

    pipeline = Pipeline([
        node(make, None, "days", name="make"), node(tell, "days", "told", name="tell"),
    ])
"""
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
<dependencies>{}</dependencies></project>"""
DEPENDENCY = """<dependency>
<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version><scope>{}</scope>
</dependency>"""


@pytest.mark.slow
def test_a_frame_crosses_tasks_through_s3_with_plain_pyspark(make_project, s3_server, tmp_path):
    project = make_project(SOURCE, catalog="told: {type: json.JSONDataset, filepath: told.json}")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    variables = s3_server.user("team").env() | {"TMPDIR": scratch}
    options = {"version": 2, "store": "s3://bucket/team", "variables": variables}
    days = {"place": "memory"}

    run_task(project, {"nodes": ["make"], "spark": True, "writes": {"days": days}}, **options)
    reads = {"days": days | {"producer": "make"}}
    run_task(project, {"nodes": ["tell"], "spark": True, "reads": reads}, **options)

    assert json.loads(project.read("told.json")) == ["0001-01-01", "0001-01-02", "0001-01-03"]
    assert len(s3_server.admin.files.glob("bucket/team/**/*.parquet")) == 2
    assert not list(scratch.glob("kedro-spark-*"))


@pytest.mark.parametrize(
    ("url", "spelled"),
    [
        ("az://runs/a/b", "abfss://runs@shop.dfs.core.windows.net/a/b"),
        ("abfs://runs/a", "abfss://runs@shop.dfs.core.windows.net/a"),
        ("az://runs@x.dfs.core.windows.net/a", "abfss://runs@x.dfs.core.windows.net/a"),
        ("dbfs://runs/a", "dbfs:/runs/a"),
    ],
)
def test_a_url_is_spelled_for_hadoop(monkeypatch, url, spelled):
    adlfs = SimpleNamespace(account_name="shop")
    monkeypatch.setattr(urls, "url_to_fs", lambda url: (adlfs, url))
    assert spark_folders.for_spark(url, None) == spelled


def publish(repository, group, name, version, needs=(), content="Other", classifier=""):
    folder = repository.joinpath(*group.split("."), name, version)
    folder.mkdir(parents=True)
    dependencies = "".join(DEPENDENCY.format(*each) for each in needs)
    (folder / f"{name}-{version}.pom").write_text(POM.format(group, name, version, dependencies))
    with zipfile.ZipFile(folder / f"{name}-{version}{classifier}.jar", "w") as jar:
        jar.writestr(f"org/{content}.class", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spark", "hadoop", "google"),
    [
        pytest.param(
            *("spark35", "3.3.4", "gcs-connector-hadoop3-2.2.26-shaded.jar"),
            marks=pytest.mark.extended,
        ),
        ("spark4", "3.5.0", "hadoop-gcp-3.5.0.jar"),
    ],
)
def test_the_connectors_of_the_bundled_hadoop_are_added_to_its_jars(
    tmp_path, monkeypatch, spark, hadoop, google
):
    """Spark's own Ivy fetches them from a folder that stands in for Maven Central."""
    maven, jars, apache = tmp_path / "maven", tmp_path / "spark/jars", "org.apache.hadoop"
    needs = [("aws", "bundle", "2.1", "compile"), ("google", "guava", "1.0", "compile")]
    provided = (apache, "hadoop-common", hadoop, "provided")
    publish(maven, apache, "hadoop-aws", hadoop, [*needs, provided], "S3AFileSystem")
    publish(maven, apache, "hadoop-gcp", "3.5.0", content="GoogleHadoopFileSystem")
    shaded = ("gcs-connector", "hadoop3-2.2.26", [("absent", "a", "1", "compile")])
    publish(maven, "com.google.cloud.bigdataoss", *shaded, "GoogleHadoopFileSystem", "-shaded")
    for each in needs:
        publish(maven, *each[:3])
    jars.mkdir(parents=True)
    for jar in environment(spark).glob("lib/*/*/pyspark/jars/*.jar"):
        (jars / jar.name).symlink_to(jar)
    own = set(jars.iterdir())
    monkeypatch.setenv("SPARK_HOME", str(jars.parent))
    python = environment(spark) / "bin/python"
    command, env = (python, "-m", hadoop_connectors.__name__), {"MAVEN_REPOSITORY": maven.as_uri()}

    absent = run(*command, "s3", "abfs", env=env, check=False)
    assert absent.returncode and "could not be fetched" in absent.stderr
    assert set(jars.iterdir()) == own

    run(*command, "s3", "gs", env=env)

    added = {jar.name for jar in set(jars.iterdir()) - own}
    assert added == {f"hadoop-aws-{hadoop}.jar", "bundle-2.1.jar", google}
    assert hadoop_connectors.missing_connectors(["s3", "gs", "abfs"]) == ["abfs"]


@pytest.mark.parametrize(
    ("spark", "is_missed"),
    [
        ("{type: k8s}", True),
        ("{type: local}", False),
        ("{type: k8s, cluster_config: {packages: 'a:hadoop-aws:1'}}", False),
    ],
)
def test_doctor_misses_a_connector_only_where_spark_needs_it(tmp_path, spark, is_missed):
    nodes = [step("a", tags=SPARK), step("b", "a", tags=f"{SPARK} resources.other")]
    given = f"{{spark: {spark}, resources: {{other: {{}}}}, storage: {{url: 's3://runs'}}}}"
    plan, config = plan_for(tmp_path, f"run_config: {given}", nodes)
    found = {"spark": True, "connectors": ["s3"]}

    problems = " ".join(spark_problems(found, plan.tasks, plan, config.run_config))

    assert ("for 's3://runs'. Add `RUN python -m" in problems) == is_missed == bool(problems)


@pytest.mark.parametrize(
    ("given", "own", "both"),
    [
        ("a:hadoop-aws:1", "io:delta_2.13:4", "io:delta_2.13:4,a:hadoop-aws:1"),
        ("io:delta_2.13:4", "io:delta_2.12:3, b:c:1", "io:delta_2.13:4,b:c:1"),
        ("", "io:delta_2.13:4", ""),
    ],
)
def test_the_settings_add_to_the_projects_own_packages(given, own, both):
    assert _with_own_packages("spark.jars.packages", given, own) == both
