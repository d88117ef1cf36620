"""`type: dataproc`: real Airflow, its operators and Google's client, against a stand-in."""

import json
from datetime import timedelta

import pytest

from tests.spark.dataproc_stand_in import Dataproc
from tests.spark.projects import CONF, GREETING, HOOKS, ONLY_SPARK, expected_report, report_in

pytestmark = pytest.mark.slow

OLD_SETTINGS = """
    run_config:
      env_vars: [GREETING]
      spark:
        type: dataproc
        cluster_name: Nightly_Cluster
        region: europe-west1
        project_id: project
        artifacts_path: gs://bucket/code
        user_init_path: before.sh
        user_post_init_path: after.sh
        cluster_config:
          master_config: {num_instances: 1, disk_config: {boot_disk_size_gb: 35}}
          initialization_actions: [{executable_file: gs://bucket/code/own.sh}]
"""


@pytest.mark.extended
def test_a_failed_job_is_cleared_and_runs_from_the_artifacts_on_a_cluster_that_then_ends(
    make_project, airflow3, tmp_path
):
    files = {
        "src/before.sh": 'test ! -e "$PROJECT_HOME" && echo before >>~/order',
        "src/after.sh": "python -c 'import kedro, tiny' && echo after >>~/order",
        "dags/own.sh": "echo own >>~/order",
    }
    project = make_project(
        ONLY_SPARK, hooks=HOOKS, parameters="count: 1", config=OLD_SETTINGS, files=files
    )
    project.configure(spark={"poll_interval": "1s", "conf": CONF})
    with Dataproc(tmp_path / "cloud") as cloud:
        dag = cloud.deploy(project)
        options = {"variables": {"GREETING": GREETING}, "env": cloud.env}
        cloud.outcomes = ["ERROR"]
        failed = airflow3.run(dag, conf={"count": 4}, **options)
        assert (failed.state, len(cloud.jobs), cloud.live) == ("failed", 1, {}), failed
        (job,) = cloud.jobs.values()
        assert job.driver_output_resource_uri in failed.logs["kedro-pyspark-0"]

        resumed = airflow3.resume(dag, failed, **options)
        assert (resumed.state, cloud.live) == ("success", {}), (resumed, cloud.logs)
        assert report_in(cloud.logs[0]) == expected_report("local[2]")
        assert (cloud.machine.folder / "order").read_text().split() == ["own", "before", "after"]
        assert not list((cloud.bucket / "code" / "orders").iterdir())

        first, second = cloud.created
        assert first.cluster_name.startswith("nightly-cluster-")
        assert first.config == second.config
        assert first.config.master_config.disk_config.boot_disk_size_gb == 35
        assert first.config.lifecycle_config.idle_delete_ttl == timedelta(hours=1)

        cloud.live = {first.cluster_name: first, "theirs": type(first)(cluster_name="theirs")}
        (listed,) = json.loads(project.cli("clusters", "list", "--json", env=cloud.env).stdout)
        project.cli("clusters", "terminate", listed["name"], env=cloud.env)
        assert list(cloud.live) == ["theirs"]
