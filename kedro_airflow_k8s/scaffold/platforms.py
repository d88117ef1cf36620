"""What each place that Airflow runs in needs from the settings, and from the user."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_CLI = "kedro airflow-k8s"
_PROVIDER = "apache-airflow-providers-cncf-kubernetes"
MWAA_TOKEN_SCRIPT = "mwaa_token.py"


@dataclass(frozen=True)
class Platform:
    title: str = ""
    namespace: str = "default"
    namespace_is_fixed: bool = False
    has_volumes: bool = True
    has_dag_bucket: bool = False
    picks_user: bool = False
    """It gives each pod a user id and a group, and refuses pods that name their own."""
    size: Mapping[str, str] = field(default_factory=dict)
    """Requests and limits, where the two must be equal."""
    operator_args: Mapping[str, object] = field(default_factory=dict)
    token_command: str | None = None
    steps: tuple[str, ...] = ()
    """What to do before the first run. A line that starts with # is no command."""
    first_run: tuple[str, ...] = ()

    def next_steps(self, uploads: bool) -> list[str]:
        """All steps to a first run. With `uploads`, Airflow's URL and DAG folder are known."""
        usual = _BY_UPLOAD if uploads else (f"{_CLI} doctor", f"{_CLI} compile")
        return [*self.steps, f"{_CLI} plan", f"{_CLI} verify", *(self.first_run or usual)]


def _rbac(*accounts: str) -> str:
    options = " ".join(f"--airflow-account {account}" for account in accounts)
    return f"{_CLI} rbac {options} | kubectl apply -f -"


_CHART_PARTS = ("worker", "scheduler", "triggerer", "dag-processor")
_CHART_STEPS = (
    "# The chart's own role allows no volume claims. For a release `airflow` in `airflow`:",
    _rbac(*(f"airflow:airflow-{part}" for part in _CHART_PARTS)),
)
_BY_GIT = (
    f"{_CLI} doctor",
    f"{_CLI} compile",
    "# Bring dags/ to Airflow, by git or in its image, and then:",
    f"{_CLI} runs start --wait-for-dag",
)
_BY_UPLOAD = (
    f"{_CLI} doctor",
    f"{_CLI} run-once --wait-for-completion",
    f"{_CLI} schedule --unpause",
)

PLATFORMS = {
    "helm": Platform(
        "Airflow's Helm chart",
        namespace="airflow",
        operator_args={"in_cluster": True},
        steps=_CHART_STEPS,
        first_run=_BY_GIT,
    ),
    "mwaa": Platform(
        "Amazon MWAA",
        namespace="mwaa",
        has_dag_bucket=True,
        operator_args={
            "in_cluster": False,
            "config_file": "/usr/local/airflow/dags/kube_config.yaml",
        },
        token_command=f"python {MWAA_TOKEN_SCRIPT} 3",
        steps=(
            f"# Add {_PROVIDER} to MWAA's requirements.txt.",
            "# Put the EKS cluster's kubeconfig in the DAG folder, as kube_config.yaml.",
            "# In EKS, map MWAA's execution role to the user mwaa-service.",
            _rbac("user:mwaa-service"),
            "export MWAA_ENVIRONMENT=NAME",
        ),
        first_run=_BY_UPLOAD,
    ),
    "composer": Platform(
        "Cloud Composer",
        namespace="composer-user-workloads",
        namespace_is_fixed=True,
        has_dag_bucket=True,
        has_volumes=False,
        size={"cpu": "1", "memory": "4G"},
        operator_args={"config_file": "/home/airflow/composer_kube_config"},
        token_command="gcloud auth print-access-token",
        steps=(
            "# Let the environment's service account use the store, and pull the image.",
            "# Airflow cannot create Secrets here: give `credentials` as {secret: NAME}.",
        ),
        first_run=_BY_UPLOAD,
    ),
    "astro": Platform(
        "Astro",
        has_volumes=False,
        size={"cpu": "1", "memory": "4Gi"},
        operator_args={"in_cluster": True},
        steps=(
            "# Check that `namespace` is the Deployment's own, and build the image for x86.",
            "export AIRFLOW_API_TOKEN=DEPLOYMENT_TOKEN",
        ),
        first_run=(
            f"{_CLI} compile --output ASTRO_PROJECT/dags",
            "(cd ASTRO_PROJECT && astro deploy --dags)",
            f"{_CLI} runs start --wait-for-dag",
        ),
    ),
    "openshift": Platform(
        "OpenShift",
        namespace="airflow",
        picks_user=True,
        steps=_CHART_STEPS,
        first_run=_BY_GIT,
    ),
}
