"""Every check, in order, and the earlier ones that each depends on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.doctor.airflow import AirflowChecks
from kedro_airflow_k8s.doctor.cluster import ClusterChecks
from kedro_airflow_k8s.doctor.image import ImageChecks
from kedro_airflow_k8s.doctor.kube import Identity
from kedro_airflow_k8s.doctor.verdicts import Check, Skipped, Verdict, judge
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.planning.credentials import check_credentials
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.workflow.accounts import Account

# A check that depends on one of these is skipped unless that one passed.
_GATES = ("Airflow", "Cluster")


@dataclass(frozen=True)
class Options:
    context: str | None = None
    airflow_accounts: Sequence[Account] = ()
    start_pods: bool = True
    timeout: int | None = None


def examine(
    project: Project, dag: Compiled, connect: Callable[[], AirflowApi], options: Options
) -> Iterator[Verdict]:
    airflow = AirflowChecks(dag, connect)
    cluster = ClusterChecks(dag.workflow, dag.permissions, options.context)
    timeout = options.timeout or dag.config.run_config.startup_timeout
    images = ImageChecks(dag, cluster, _conf_folders(project), timeout, project.credentials)

    def in_a_pod(check: Check) -> Check:
        return check if options.start_pods else _needs_a_pod

    def airflow_rights() -> str:
        return cluster.airflow_rights(options.airflow_accounts, dag.config.run_config.deferrable)

    inside = ("Cluster", "Namespace")
    startable = (*inside, "Service account", "Secrets", "Claims", "Pods")
    checks: dict[str, tuple[Check, tuple[str, ...]]] = {
        "Airflow": (airflow.reachable, ()),
        "Components": (airflow.components, ("Airflow",)),
        "Providers": (airflow.providers, ("Airflow",)),
        "Pools": (airflow.pools, ("Airflow",)),
        "Credentials": (lambda: _credentials(dag), ()),
        "Connections": (airflow.connections, ("Airflow",)),
        "DAG folder": (airflow.folder, ()),
        "Cluster": (cluster.reachable, ()),
        "Namespace": (cluster.namespace, ("Cluster",)),
        "Service account": (cluster.accounts, inside),
        "Airflow's RBAC": (airflow_rights, inside),
        "Spark's RBAC": (cluster.driver_rights, inside),
        "Secrets": (cluster.secrets, inside),
        "Storage class": (cluster.storage_classes, ("Cluster",)),
        "Claims": (cluster.claims, inside),
        "Pods": (lambda: cluster.admission(_identities(options)), (*inside, "Service account")),
        "Image": (in_a_pod(images.contents), startable),
        "Stores": (in_a_pod(images.stores), startable),
    }
    statuses: dict[str, str] = {}
    for name, (check, earlier) in checks.items():
        unmet = [
            other
            for other in earlier
            if statuses[other] == "failed" or (statuses[other] == "skipped" and other in _GATES)
        ]
        verdict = Verdict(name, "skipped", f"See {unmet[0]}.") if unmet else judge(name, check)
        statuses[name] = verdict.status
        yield verdict


def _credentials(dag: Compiled) -> str:
    for finding in check_credentials(dag.plan, dag.config.run_config):
        raise PluginError(finding.message)
    return "Each name that the tasks' datasets use has a source."


def _needs_a_pod() -> str:
    raise Skipped("It needs a pod, and --no-pods was given.")


def _identities(options: Options) -> list[Identity]:
    """A request needs a user, so a group is tried through a made-up member."""
    return [
        Identity("kedro-doctor", account.name)
        if account.kind == "Group"
        else Identity(str(account.identity()["user"]))
        for account in options.airflow_accounts
    ]


def _conf_folders(project: Project) -> list[str]:
    """The configuration that an image must hold. Images leave out the default environment's."""
    source = project.relative_conf_source
    if "://" in source or source.endswith((".zip", ".gz")):
        return [] if "://" in source else [source]
    chosen = [] if project.env == project.default_env else [project.env]
    return [f"{source}/{env}" for env in (project.base_env, *chosen)]
