"""The fields of a savepoint, and the JSON wrapper that gives each stored record a checksum."""

import json
from dataclasses import dataclass, field
from typing import Any

from kedro_airflow_k8s.savepoints.digests import Ingredients, digest
from kedro_airflow_k8s.savepoints.locations import Listing

FORMAT = 2


class Unusable(Exception):
    """A savepoint cannot stand in for its node. The message completes "because ..."."""


@dataclass(frozen=True)
class Output:
    """One output as its node left it."""

    files: Listing
    """For an in-memory value, the files of its hand-off."""
    copied: bool = False
    """The savepoint holds the files themselves."""
    version: str | None = None
    leftovers: list[str] = field(default_factory=list)
    """Files in its folder that the node did not write."""
    stands_alone: bool = True
    """False if it is lazy, names files or was cached. Its readers then need the node to run."""
    shared: bool = False
    """Its readers get one object, which each of them can change for the later ones."""


@dataclass(frozen=True)
class Savepoint:
    id: str
    """Unique to one execution of a node. Ids sort by time."""
    project: str
    node: str
    fingerprint: str
    ingredients: Ingredients
    basis: dict[str, str]
    """The savepoint of each upstream node whose outputs it was computed from."""
    outputs: dict[str, Output]
    observed: Ingredients = field(default_factory=dict)
    """What the task was seen to open, which is not part of the fingerprint."""
    draws: bool = False
    """The node drew from a random generator that is seeded once for all nodes."""


def seal(record: object) -> bytes:
    envelope = {"format": FORMAT, "checksum": digest(record), "record": record}
    return json.dumps(envelope, sort_keys=True).encode()


def unseal(content: bytes) -> Any:
    try:
        envelope = json.loads(content)
        if envelope["format"] not in (1, FORMAT):
            raise Unusable(f"its savepoint has format {envelope['format']}, not {FORMAT}")
        if envelope["checksum"] == digest(envelope["record"]):
            return envelope["record"]
    except (ValueError, KeyError, TypeError):
        pass
    raise Unusable("its savepoint is damaged")
