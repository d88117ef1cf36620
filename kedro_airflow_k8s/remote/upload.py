"""Reads and writes the files in Airflow's DAG folder, or at any URL, with clear errors."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from fsspec.core import url_to_fs

from kedro_airflow_k8s.contract.header import Header, read_header
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files import urls
from kedro_airflow_k8s.workflow.render import DagText


def upload_dag(folder: str, text: DagText, artifacts: Mapping[str, urls.Artifact]) -> str:
    """Upload the artifacts, then the DAG that needs them, and return the DAG's URL."""
    for url, artifact in artifacts.items():
        write_file(url, artifact.content, **artifact.options)
    url = dag_file_url(folder, text.header.dag_id)
    write_file(url, text.source.encode())
    return url


def dag_file_url(folder: str, dag_id: str) -> str:
    return f"{folder.rstrip('/')}/{dag_id}.py"


def header_of(source: bytes | None) -> Header | None:
    """The header of a compiled DAG. None for a missing file, or for any other."""
    with suppress(PluginError):
        return read_header((source or b"").decode(errors="replace"))
    return None


def deployed_header(folder: str | None, dag_id: str) -> Header | None:
    """The header of the DAG's file in Airflow's DAG folder, if that is known and has one."""
    return header_of(read_file(dag_file_url(folder, dag_id))) if folder else None


def write_file(url: str, content: bytes, **options: object) -> None:
    with explaining("written", url):
        urls.write_file(url, content, **options)


def read_file(url: str) -> bytes | None:
    with explaining("read", url):
        return urls.read_file(url)


def delete_file(url: str) -> None:
    with explaining("deleted", url):
        fs, path = url_to_fs(url)
        fs.rm_file(path)


def names_in(folder: str) -> set[str]:
    """The names of the files and folders in a folder. There are none if it cannot be listed."""
    with suppress(PluginError), explaining("listed", folder):
        fs, path = url_to_fs(folder)
        return {each.rstrip("/").rpartition("/")[2] for each in fs.ls(path, detail=False)}
    return set()


def without_login(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):\S*@", r"\1:***@", text)


@contextmanager
def explaining(verb: str, url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Each fsspec back end has exceptions of its own.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or repr(error)
        remedy = (
            "Install the fsspec package for this kind of URL."
            if isinstance(error, ImportError)
            else "Check that the location is a folder and that you have access, or choose another."
        )
        raise PluginError(without_login(f"{url} cannot be {verb}: {cause}. {remedy}")) from None
