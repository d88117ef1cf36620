"""The one way in which things are hashed, and the one way in which doubt is raised."""

import hashlib
import json
from typing import Any

Ingredients = dict[str, str]
"""What decides a result, as a phrase for the user ("parameter lr") and a digest of its value."""


class Unknowable(Exception):
    """Something has no identity that can be trusted. The message completes "because ..."."""


def digest(value: Any) -> str:
    """The SHA-256 of a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
