"""The dry run of a run's pods is made as each of Airflow's accounts."""

from dataclasses import dataclass

import pytest

from kedro_airflow_k8s.doctor.admission import check_admission
from kedro_airflow_k8s.doctor.kube import Identity
from kedro_airflow_k8s.doctor.pods import trial_pods
from kedro_airflow_k8s.doctor.trial_run import TrialRun
from kedro_airflow_k8s.doctor.verdicts import Skipped
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.views.deployed import read_deployed
from tests.workflow.compiling import compile_dag


@dataclass
class Cluster:
    """Lets every group but `guests` create pods."""

    group: str | None = None

    def acting_as(self, identity):
        return Cluster(identity.group)

    def core(self, *arguments, **options):
        if self.group == "guests":
            raise Skipped("The group may not create pods.")


def admission(folder, *groups):
    workflow = read_deployed(compile_dag(folder, "").read_text()).workflow
    run, accounts = TrialRun(workflow), [Identity("member", group) for group in groups]
    return check_admission(Cluster(), trial_pods(workflow, run), None, run, accounts)


def test_each_of_two_groups_is_tried(tmp_path):
    assert admission(tmp_path, "workers", "triggerers").endswith(
        "from the group workers, the group triggerers."
    )
    with pytest.raises(PluginError, match="may not create pods"):
        admission(tmp_path, "guests", "workers")
