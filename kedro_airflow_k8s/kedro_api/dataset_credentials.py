"""Finds the credentials that a catalog entry names, and where its database is, but no secret."""

import re
from collections.abc import Callable, Iterator, Mapping

from kedro.framework.context import KedroContext
from kedro.framework.project import settings

from kedro_airflow_k8s.kedro_api.dataset_entries import Entry, layers_of
from kedro_airflow_k8s.kedro_api.dataset_paths import UNKNOWN, embedded_database, is_unresolved
from kedro_airflow_k8s.kedro_api.dataset_rules import reads_credentials
from kedro_airflow_k8s.kedro_api.resolvers import ResolverCall

_UNREAD = f"{UNKNOWN}credentials>"
_UNSET = "kedro_airflow_k8s.unset/{}/"


def names_in(entry: object) -> Iterator[str]:
    """The names of credentials in an entry or a catalog, at any depth, read or not."""
    for key, value in entry.items() if isinstance(entry, dict) else ():
        if key in ("credentials", _UNREAD) and isinstance(value, str):
            yield value
        else:
            yield from names_in(value)


def resolve_or_mark(call: ResolverCall) -> object:
    """Resolve a value in a credentials file. An unset variable spoils only its own entries."""
    if variable := unset_variable(call.arguments):
        return _UNSET.format(variable)
    try:
        return call.run()
    except KeyError:
        if call.name != "oc.env":
            raise
        return _UNSET.format(call.arguments[0])


def unset_variable(entry: object) -> str | None:
    """The unset environment variable that `resolve_or_mark` has marked in this entry."""
    found = re.search(_UNSET.format("(.+?)"), repr(entry))
    return found[1] if found else None


def context_adds_credentials() -> bool:
    """Whether the project's context class may give the catalog more than the loader has."""
    own = settings.CONTEXT_CLASS._get_config_credentials
    return own is not KedroContext._get_config_credentials


def with_unread_credentials(entry: object) -> object:
    """Replace each name of credentials with a section, so that Kedro does not look it up."""
    if not isinstance(entry, dict):
        return entry
    return {
        key: {_UNREAD: value}
        if key == "credentials" and isinstance(value, str)
        else with_unread_credentials(value)
        for key, value in entry.items()
    }


def with_database_locations(entry: Entry, credentials: Callable[[], Entry]) -> Entry:
    """Fill in the database's location from the credentials, which are read only if needed."""
    filled = dict(entry)
    if isinstance(inner := entry.get("dataset"), Mapping):
        filled["dataset"] = with_database_locations(inner, credentials)
    section = entry.get("credentials")
    if (
        isinstance(section, Mapping)
        and _UNREAD in section
        and reads_credentials(layers_of(entry)[0])
    ):
        login = credentials().get(section[_UNREAD])
        if isinstance(login, Mapping):
            filled["credentials"] = _locations(login)
    return filled


def _locations(login: Entry) -> dict[str, object]:
    kept = {key: login[key] for key in ("backend", "read_only") if key in login}
    if "database" in login:
        kept["database"] = str(login["database"]).partition("?")[0]
    for key in login.keys() & {"con", "url"}:
        url = str(login[key])
        if embedded_database(url):
            address, _, options = re.sub(";.*", "", url).partition("?")
            flags = re.findall(r"mode=memory|read_only", options.lower())
            kept[key] = "?".join([address, *flags[:1]])
        else:
            kept[key] = url if is_unresolved(url) else "server://"
    return kept
