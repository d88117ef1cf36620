"""Checks of what the pods' namespace holds and allows. None of them changes anything."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from kedro_airflow_k8s.contract.credentials import OWN_SECRET
from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.workflow import SparkPod, Workflow
from kedro_airflow_k8s.doctor.admission import check_admission
from kedro_airflow_k8s.doctor.kube import Identity, Kube
from kedro_airflow_k8s.doctor.pods import TrialPod, trial_pods, values_under
from kedro_airflow_k8s.doctor.trial_run import RUN_ID, TrialRun
from kedro_airflow_k8s.doctor.verdicts import Skipped, conclude
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.workflow.accounts import Account, as_options, triggerer_reminder
from kedro_airflow_k8s.workflow.permissions import Permissions, Rule

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class ClusterChecks:
    def __init__(self, workflow: Workflow, permissions: Permissions, context: str | None) -> None:
        self._workflow = workflow
        self._volume = workflow.feature(Volume)
        self._claim_spec = self._volume.claim_spec if self._volume else None
        self._permissions = permissions
        self._context = context
        self.run = TrialRun(workflow)

    @cached_property
    def kube(self) -> Kube:
        return Kube(self._context)

    @cached_property
    def pods(self) -> list[TrialPod]:
        return trial_pods(self._workflow, self.run)

    @property
    def _manifests(self) -> list[Manifest | None]:
        """The pods of a run, and what Spark's executors have besides."""
        executors = [p.executor for p in self._workflow.pods.values() if isinstance(p, SparkPod)]
        return [*(pod.manifest for pod in self.pods), *executors]

    @property
    def _namespace(self) -> str:
        return next(iter(self._workflow.pods.values())).namespace

    def reachable(self) -> str:
        if not self._workflow.pods:
            raise Skipped("No task of this DAG runs in Kubernetes.")
        try:
            version = self.kube.call("VersionApi", "get_code")["gitVersion"]
        except (KeyError, TypeError, ValueError):
            raise PluginError(
                f"{self.kube.host} answers, but is not a Kubernetes API server. "
                "Check the kubeconfig with `kubectl version`."
            ) from None
        return f"Kubernetes {version} answers at {self.kube.host}."

    def namespace(self) -> str:
        if not self.kube.find("read_namespace", self._namespace):
            raise PluginError(
                f"There is no namespace '{self._namespace}'. Correct `namespace`, or run "
                f"`kubectl create namespace {self._namespace}`."
            )
        return f"Found: {self._namespace}."

    def accounts(self) -> str:
        names = sorted({pod.account for pod in self.pods})
        problems = [
            f"There is no service account '{name}'. Correct `service_account_name`, or run "
            f"`kubectl -n {self._namespace} create serviceaccount {name}`."
            for name in names
            if not self.kube.find("read_namespaced_service_account", name, self._namespace)
        ]
        return conclude(problems, [], f"Found: {', '.join(names)}.")

    def airflow_rights(self, accounts: Sequence[Account], deferrable: bool) -> str:
        if not accounts:
            raise Skipped(
                "Name Airflow's service account with --airflow-account NAMESPACE:NAME"
                + (", and its triggerer's too." if deferrable else ".")
            )
        found = self._rights(accounts, self._permissions.airflow, as_options(accounts))
        return f"{found} {triggerer_reminder(accounts, deferrable)}".strip()

    def driver_rights(self) -> str:
        rules, pods = self._permissions.driver, self._workflow.pods.values()
        specs = [pod.manifest.get("spec", {}) for pod in pods if isinstance(pod, SparkPod)]
        if not (rules and specs):
            return "No Spark driver starts pods."
        names = sorted({spec.get("serviceAccountName", "default") for spec in specs})
        return self._rights([Account("ServiceAccount", n, self._namespace) for n in names], rules)

    def _rights(
        self, accounts: Sequence[Account], rules: tuple[Rule, ...], options: str = ""
    ) -> str:
        problems = []
        for account in accounts:
            lacking = [
                f"{verb} {rule.resource}"
                for rule in rules
                for verb in rule.verbs
                if not self._may(account, verb, rule.group, rule.resource)
            ]
            if lacking:
                problems.append(f"{account} may not {', '.join(lacking)} in '{self._namespace}'.")
        if problems:
            remedy = f" Apply what `kedro airflow-k8s rbac{options}` prints."
            raise PluginError("\n".join(problems) + remedy)
        return " ".join(f"{account} has every right that it needs." for account in accounts)

    def _may(self, account: Account, verb: str, group: str, resource: str) -> bool:
        resource, _, part = resource.partition("/")
        action = {"verb": verb, "group": group, "resource": resource, "subresource": part}
        review = {
            "metadata": {"namespace": self._namespace},
            "spec": {
                **account.identity(),
                "resourceAttributes": action | {"namespace": self._namespace},
            },
        }
        method = "create_namespaced_local_subject_access_review"
        answer = self.kube.call("AuthorizationV1Api", method, self._namespace, review)
        return bool(answer["status"]["allowed"])

    def secrets(self) -> str:
        under = partial(values_under, manifests=self._manifests)
        uses = [*under("secretKeyRef"), *under("secretRef"), *under("secret")]
        uses += [use for listed in under("imagePullSecrets") for use in listed]
        keys: dict[str, set[str]] = defaultdict(set)
        for use in (use for use in uses if not use.get("optional")):
            named = [each["key"] for each in (use, *use.get("items", [])) if "key" in each]
            keys[use.get("secretName") or use["name"]].update(named)
        keys.pop(OWN_SECRET + RUN_ID, None)
        problems = []
        for name, wanted in sorted(keys.items()):
            secret = self.kube.find("read_namespaced_secret", name, self._namespace)
            if secret is None:
                problems.append(
                    f"There is no Secret '{name}' in '{self._namespace}'. Create it with "
                    "`kubectl create secret`, or correct its name."
                )
                continue
            present = secret.get("data") or {}
            problems += [
                f"The Secret '{name}' has no key '{key}'. {suggest(key, present)}"
                for key in sorted(wanted - present.keys())
            ]
        return conclude(problems, [], f"Found: {', '.join(keys)}." if keys else "None is needed.")

    def claims(self) -> str:
        names = set(values_under("claimName", self._manifests))
        if self._claim_spec:
            names.discard(self.run.claim)
        problems = [
            f"There is no claim '{name}' in '{self._namespace}'. Create it, or correct its name."
            for name in sorted(names)
            if not self.kube.find("read_namespaced_persistent_volume_claim", name, self._namespace)
        ]
        found = f"Found: {', '.join(sorted(names))}." if names else "None must exist already."
        return conclude(problems, [], found)

    def storage_classes(self) -> str:
        specs = [each["spec"] for each in values_under("volumeClaimTemplate", self._manifests)]
        specs += [self._claim_spec] if self._claim_spec else []
        if not specs:
            return "The DAG makes no volume."
        listed = self.kube.call("StorageV1Api", "list_storage_class")["items"]
        classes = {each["metadata"]["name"]: each["metadata"].get("annotations") for each in listed}
        defaults = [
            n for n, notes in classes.items() if (notes or {}).get(_DEFAULT_CLASS) == "true"
        ]
        names = sorted({spec.get("storageClassName") or "".join(defaults[:1]) for spec in specs})
        problems = [
            f"There is no storage class '{name}'. {suggest(name, classes)}"
            if name
            else "The cluster has no default storage class. Set `volume.storageclass`."
            for name in names
            if name not in classes
        ]
        return conclude(problems, [], f"Found: {', '.join(names)}.")

    def admission(self, accounts: Sequence[Identity]) -> str:
        return check_admission(self.kube, self.pods, self._volume, self.run, accounts)
