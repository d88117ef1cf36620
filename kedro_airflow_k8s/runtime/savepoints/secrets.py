"""Takes secrets out of configuration before it is hashed: a short one could be guessed back."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"passw|passphrase|pwd|secret|token$|credential|authorization|cookie|signature"
    r"|(^|[\W_])(auth|pass|sas|sig)($|[\W_])|(access|account|api|private|encryption)[\W_]?key",
    re.IGNORECASE,
)
_PLACES = re.compile(
    r"con|(\w+_)?(url|uri|host|port|endpoint|region)|account(_name)?|database|dbname|schema|project"
)
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_ASSIGNMENT = re.compile(r"([\w.-]+)=[^&;\s]*")


def variables_without_secrets(names: Iterable[str]) -> dict[str, Any]:
    values = {name: os.environ.get(name, "") for name in names if not name.lower().endswith("key")}
    return dict(without_secrets(values))


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _places(item) if key == "credentials" else without_secrets(item)
            for key, item in value.items()
            if not (_is_secret(str(key)) and isinstance(item, str | int | tuple | list))
        }
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        address = _USER_INFO.sub("", value)
        return _ASSIGNMENT.sub(lambda m: m[1] if _is_secret(m[1]) else m[0], address)
    return value


def _places(credentials: Any) -> dict[str, Any]:
    """The part of credentials that says which server or database is meant."""
    places: dict[str, Any] = {}
    for key, item in credentials.items() if isinstance(credentials, Mapping) else ():
        if isinstance(item, Mapping) and (nested := _places(item)):
            places[key] = nested
        elif isinstance(item, str | int) and _PLACES.fullmatch(str(key)):
            places[key] = re.split(r"[?;]", _USER_INFO.sub("", str(item)))[0]
    return places
