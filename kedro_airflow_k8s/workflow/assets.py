"""Names persisted datasets as Airflow assets."""

import re
from urllib.parse import quote, unquote

from kedro_airflow_k8s.contract.features import Assets
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import OWN_SCHEME, base_name
from kedro_airflow_k8s.kedro_api.dataset_paths import SAME_SCHEME
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN, DatasetSpec
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.planning.plan import Task
from kedro_airflow_k8s.workflow.part import Inputs, Part

# Only these are safe to name by URL: providers refuse other schemes' URIs unless they have a
# given shape, and an HTTP URL may carry a token anywhere in it.
_SCHEMES = ("s3", "gs", "abfs", "abfss", "az", "wasbs", "hdfs", "oss", "dbfs")
_MAX_LENGTH = 1400
# A secret key may hold any character, so after a colon everything up to the last @ is a login.
_LOGIN = re.compile(r"[^/]*:.*@|[^/]*@", re.DOTALL)


def inlets(inputs: Inputs, task: Task) -> tuple[str, ...]:
    written = set(map(base_name, task.outputs))
    read = _persisted(inputs, [name for name in task.inputs if base_name(name) not in written])
    return tuple(dict.fromkeys(asset_uris(each, inputs)[-1] for each in read))


def outlets(inputs: Inputs, task: Task) -> tuple[str, ...]:
    written = _persisted(inputs, task.outputs)
    return tuple(dict.fromkeys(uri for each in written for uri in asset_uris(each, inputs)))


def _persisted(inputs: Inputs, names: list[str]) -> list[DatasetSpec]:
    datasets = map(inputs.plan.datasets.__getitem__, names)
    return [] if inputs.settings.assets == "none" else [d for d in datasets if not d.memory_class]


def declared_assets(inputs: Inputs) -> Part:
    """Of the assets that go by a URL, a project declares those that it writes or gives a name."""
    plan, names, datasets = inputs.plan, {}, dict[str, str]()
    written = plan.written
    for dataset in plan.datasets.values():
        name = plan.snapshot.writers_name(dataset)
        if name in plan.snapshot.writing_pipelines and (url := _url_of(dataset)):
            names[url] = url
            datasets |= {url: name} if name in written else {}
    names |= {object_uri(unquote(k)) or k: v for k, v in inputs.settings.asset_names.items()}
    is_used = inputs.settings.schedule_on_assets or _persisted(inputs, list(plan.datasets))
    return Part(features=(Assets(names=names, datasets=datasets),) if is_used else ())


def asset_uris(dataset: DatasetSpec, inputs: Inputs) -> list[str]:
    """The dataset's assets. The project's own readers use the last.

    A file in an object store goes by its URL, so that other DAGs can name it too. Two environments
    may have the same URL, so with `assets: environment` it gets one of each.
    """
    snapshot, url = inputs.plan.snapshot, _url_of(dataset)
    name = snapshot.writers_name(dataset)
    is_scoped = inputs.settings.assets == "environment"
    if url and not (is_scoped and name in snapshot.writing_pipelines):
        return [url]
    path = "/".join(quote(part, safe="") for part in [snapshot.env] * is_scoped + [name])
    return [*filter(None, [url]), _bounded(f"{OWN_SCHEME}{slug(snapshot.package_name)}/{path}")]


def _url_of(dataset: DatasetSpec) -> str | None:
    known = dataset.place == "shared" and dataset.path and UNKNOWN not in dataset.path
    return object_uri(str(dataset.path)) if known else None


def object_uri(url: str) -> str | None:
    """One spelling of a URL in an object store, without its login and query."""
    scheme, _, rest = url.partition("://")
    scheme = SAME_SCHEME.get(scheme, scheme)
    login = match[0] if (match := _LOGIN.match(rest)) else ""
    host, _, path = rest.removeprefix(login).partition("?")[0].partition("/")
    if scheme not in _SCHEMES or not re.fullmatch(r"(?a)[-\w.]+(:\d+)?", host):
        return None
    # Azure keeps the container's name where a login would be.
    if scheme.startswith(("abfs", "wasb")) and re.fullmatch(r"[a-z0-9-]+@", login):
        path = f"{login[:-1]}/{path}"
    return _bounded(f"{scheme}://{host}/{quote(path, safe='/:@=')}".rstrip("/"))


def _bounded(uri: str) -> str:
    if len(uri) <= _MAX_LENGTH:
        return uri
    return f"{uri[:200].partition('%')[0]}-{digest(uri)}"
