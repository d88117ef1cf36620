"""Keeps an upload from replacing a DAG file that is something else's."""

import re

from kedro_airflow_k8s.contract.names import GENERATOR_TAG
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.upload import without_login

# The DAG's documentation says this in every format.
_OWNER = re.compile(r"The Kedro pipeline `(.*)` of `([^`]*)`\.")


def owner_of(source: bytes) -> tuple[str, str] | None:
    """The pipeline and the package that a DAG file was compiled from."""
    found = _OWNER.search(source.decode(errors="replace"))
    return (found[1], found[2]) if found else None


def described(source: bytes) -> str:
    owner = owner_of(source)
    return "the pipeline '{}' of '{}'".format(*owner) if owner else "no Kedro pipeline"


def refuse_to_replace_another(old: bytes | None, new: bytes, url: str) -> None:
    if not old or owner_of(old) == owner_of(new):
        return
    # A release before 1.0 did not say whose DAG it was, and upgrading replaces it.
    if owner_of(old) or GENERATOR_TAG.encode() not in old:
        raise PluginError(
            f"{without_login(url)} is the DAG of {described(old)}, and is left as it is. Give "
            "this one an id of its own, with --dag-name or `run_name: NAME-{env}-{pipeline}`, "
            "or replace that with --force (in Python, force=True)."
        )


def refuse_to_replace_other_code(old: bytes | None, url: str) -> None:
    """Refuse to replace a file that someone wrote. Any compiled DAG can be compiled again."""
    if old and not (owner_of(old) or GENERATOR_TAG.encode() in old):
        raise PluginError(
            f"{without_login(url)} is not a DAG that this plugin compiled, and is left as it is. "
            "Choose another --output or --dag-name, or replace it with --force."
        )
