"""Tells local paths from shared ones, in the forms that fsspec and database drivers accept."""

import posixpath
import re
from pathlib import Path

from kedro_airflow_k8s.contract.names import DATA_FOLDER, base_name
from kedro_airflow_k8s.kedro_api.dataset_spec import DatasetSpec, Place

UNKNOWN = "<unresolved "
"""How the placeholder for a value that only a run supplies begins: `<unresolved oc.env:HOST>`."""
PLACEHOLDER = re.compile(rf"{UNKNOWN}[^>]*>")
RUN_PARAMETER = re.compile(rf"{UNKNOWN}parameter ([\w.-]+)=(\w*)>")
"""In a path as it is written: a run parameter's name, and the digest of its default."""
SAME_SCHEME = {"s3a": "s3", "s3n": "s3", "gcs": "gs"}

_URL = re.compile(r"[a-zA-Z][\w+.-]+:(/|\w+:)")
_LOCAL_SCHEME = re.compile(r"^(file|local):(//)?")
_WRAPPING_SCHEMES = re.compile(r"^(zip|tar|libarchive|dir|\w*cached?)(:.*)?::")
_EMBEDDED_DATABASES = (
    re.compile(r"(?P<engine>sqlite|duckdb)[\w+]*://(/(?P<file>[^?]*))?(\?|$)"),
    re.compile(r"jdbc:(?P<engine>sqlite|duckdb):(?P<file>[^?;]*)"),
    re.compile(r"jdbc:(?P<engine>h2|derby|hsqldb):(?!//|tcp:|ssl:|hsql|http)(?P<file>[^;]*)"),
)


def locate(location: str | None, project: Path) -> tuple[Place, str | None]:
    """The place that a path or URL points to, and one spelling of it."""
    if location is None:
        return "shared", None
    # In a chain such as zip://a.csv::data/x.zip, the last link holds the bytes.
    last = _WRAPPING_SCHEMES.sub("", location)
    if last.startswith("memory:"):
        return "process", last
    path = _LOCAL_SCHEME.sub("", last)
    if _URL.match(path):
        return "shared", location
    # Kedro may have put the project's folder before it, and so before any `..`.
    path = _within(project, posixpath.normpath(_within(project, path)))
    if path.startswith(UNKNOWN):
        return "shared", None
    return ("data" if path.partition("/")[0] == DATA_FOLDER else "local"), path


def location_of(dataset: DatasetSpec) -> str:
    """A path that is equal for entries of the same data, however they spell it."""
    if not any(dataset.content):
        return f"dataset:{base_name(dataset.name)}"
    scheme, mark, rest = (dataset.path or "database:").rstrip("/").partition("://")
    return "/".join(filter(None, [SAME_SCHEME.get(scheme, scheme) + mark + rest, dataset.part]))


def embedded_database(url: str) -> tuple[str, str] | None:
    """The engine and the file that a connection string names, unless it names a server."""
    for pattern in _EMBEDDED_DATABASES:
        if match := pattern.match(url):
            in_memory = re.search(r"[?&]mode=memory", url)
            return match["engine"], ":memory:" if in_memory else match["file"] or ""
    return None


def is_unresolved(value: object) -> bool:
    return isinstance(value, str) and value.startswith(UNKNOWN)


def _within(project: Path, path: str) -> str:
    if not path.startswith("/"):
        return path
    for root in (project, project.resolve()):
        path = path.removeprefix(root.as_posix().rstrip("/") + "/")
    return path
