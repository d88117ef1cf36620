"""The kinds of value that settings hold, each with the message for a wrong one."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, ClassVar
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    WithJsonSchema,
    model_validator,
)

from kedro_airflow_k8s.config.budget import once, spend
from kedro_airflow_k8s.config.mistakes import Mistake, unknown_key, validate_with
from kedro_airflow_k8s.config.yaml_reader import typed

_VALUES_IN_A_SECTION = 8


class Section(BaseModel):
    """A group of settings. A key left empty takes its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
    null_has_meaning: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def conflicts(cls, given: dict[str, Any]) -> Iterator[Mistake]:
        """Mistakes that span keys. `given` is not validated, so other mistakes hide none."""
        return iter(())

    @model_validator(mode="wrap")
    @classmethod
    def _find_every_mistake(cls, data: object, handler: Callable[[object], "Section"]) -> "Section":
        if not isinstance(data, dict):
            return handler({} if data is None else data)
        return once(cls, partial(cls._checked, handler), data)

    @classmethod
    def _checked(cls, handler: Callable[[object], "Section"], data: dict[str, object]) -> "Section":
        spend(_VALUES_IN_A_SECTION, "Define fewer profiles, secrets or other entries.")
        known = cls.model_fields
        given = {
            key: value
            for key, value in data.items()
            if key in known and (value is not None or key in cls.null_has_meaning)
        }
        unknown = [unknown_key(key, known) for key in data if key not in known]
        return validate_with(handler, given, [*unknown, *cls.conflicts(given)])


def matching(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{_without_secrets(value)!r} is not {remedy}")
        return value

    return AfterValidator(check)


def _without_secrets(value: str) -> str:
    """A URL with stars for its login and query. Other text stays as it is."""
    scheme, is_url, rest = value.partition("://")
    if not is_url:
        return value
    if "@" in rest:
        rest = "***" + rest[rest.rindex("@") :]
    return re.sub(r"(?s)(?<=\?).+", "***", f"{scheme}://{rest}")


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_LABEL = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"

Text = Annotated[str, matching(r"[^\x00]*", "usable text: remove the NUL character"), _SCALAR]
WITHOUT_EMPTY = BeforeValidator(
    lambda given: (
        {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given
    )
)
"""For a mapping in which a key left empty is unset, which lets an environment remove one."""
PassThrough = Annotated[dict[str, Any], BeforeValidator(typed)]
DnsLabel = Annotated[
    str, matching(_DNS_LABEL, "a Kubernetes name: use up to 63 of a-z, 0-9 and inner dashes")
]
DnsName = Annotated[
    str,
    matching(
        rf"(?=.{{1,253}}$){_DNS_NAME}", "a Kubernetes name: use a-z, 0-9, inner dashes and dots"
    ),
]
LabelKey = Annotated[
    str,
    matching(
        rf"(?a)({_DNS_NAME}/)?{_LABEL}",
        "a legal key: use an optional `domain/`, then up to 63 letters, digits and inner - _ .",
    ),
]
LabelValue = Annotated[
    str,
    matching(rf"(?a)({_LABEL})?", "a legal label: use up to 63 letters, digits and inner - _ ."),
    _SCALAR,
]
EnvName = Annotated[
    str, matching(r"[-._a-zA-Z][-._a-zA-Z0-9]*", "a variable name: use letters, digits and _")
]
Image = Annotated[
    str,
    matching(
        r"(?a)[\w][-\w.:/@]*",
        "an image reference such as registry/name:tag (`${name}` needs KEDRO_CONFIG_<NAME> set)",
    ),
]
AirflowId = Annotated[
    str,
    matching(
        r"(?!.*\.\.)[\w][\w.-]{0,249}", "a legal Airflow id: use up to 250 letters, digits, - _ ."
    ),
]
RunName = Annotated[
    str,
    matching(
        r"(?!.*\.\.)[\w]([\w.-]|\{env\}|\{pipeline\}){0,249}",
        "a legal Airflow id: use up to 250 letters, digits, - _ . and, after the first, {env} or "
        "{pipeline}",
    ),
]
PackageName = Annotated[
    str, matching(r"[\w.-]+", "a package's name: leave out versions and extras")
]
AbsolutePath = Annotated[
    str, matching(r"/.*", "an absolute path"), AfterValidator(lambda path: path.rstrip("/") or "/")
]
StoreUrl = Annotated[
    str,
    matching(
        r"(/|[a-z][a-z0-9+]*://(?![^/:]*:[^/]*@))[^?]*",
        "a URL such as s3://bucket/folder, or an absolute path, free of passwords and queries",
    ),
    AfterValidator(lambda url: url.rstrip("/")),
]

_QUANTITY = re.compile(
    r"(\d+(?:\.\d*)?(?:[eE][-+]?\d{1,2})?|\.\d+)(m|[kMGTPE]|[KMGTPE]i)?", re.ASCII
)
# Decimal keeps 28 digits, and cannot tell whether a longer number is whole.
_TOO_LARGE = Decimal(10) ** 28
_FACTORS: dict[str | None, Decimal] = {
    None: Decimal(1),
    "m": Decimal("0.001"),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)},
    **{unit + "i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def amount(quantity: str) -> Decimal:
    """The number that a Kubernetes quantity stands for."""
    if not (match := _QUANTITY.fullmatch(quantity)):
        near = re.fullmatch(r"([\d.]+) ?([KMGTP])i?B?", quantity, re.IGNORECASE)
        example = f"{near[1]}{near[2].upper()}i" if near else "500m, 2 or 4Gi"
        raise ValueError(f"{quantity!r} is not a Kubernetes quantity: write {example}")
    if (number := min(Decimal(match[1]), _TOO_LARGE**2) * _FACTORS[match[2]]) >= _TOO_LARGE:
        raise ValueError(f"{quantity!r} is too large for Kubernetes: write 500m, 2 or 4Gi")
    return number


def _checked_by(check: Callable[[str], object]) -> AfterValidator:
    def validate(value: str) -> str:
        check(value)
        return value

    return AfterValidator(validate)


Quantity = Annotated[str, _checked_by(amount), WithJsonSchema({"type": ["string", "number"]})]


_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not (match := re.fullmatch(r"(\d{1,8}) ?([smhd]?)", str(value), re.ASCII)):
        raise ValueError(f"{value!r} is not a duration: write 90s, 15m, 2h or 1d")
    return timedelta(seconds=int(match[1]) * _SECONDS_IN[match[2] or "s"])


def duration_text(value: timedelta) -> str:
    """A duration as the settings spell it, such as `15m`."""
    seconds = int(value.total_seconds())
    return next(f"{seconds // n}{unit}" for unit, n in _SECONDS_IN.items() if not seconds % n)


Duration = Annotated[
    timedelta, BeforeValidator(duration), WithJsonSchema({"type": ["string", "integer"]})
]


def _day(value: object) -> date:
    # With the year first, the order is never in doubt.
    text = re.sub(r"[T ]00:00(:00)?$", "", str(value).strip())
    if not (
        match := re.fullmatch(r"(?a)(\d{4})([-/.])(\d\d?)\2(\d\d?)", text)
        or re.fullmatch(r"(?a)(\d{4})()(\d\d)(\d\d)", text)
    ):
        raise ValueError(f"{value!r} is ambiguous or invalid: write year-month-day, as 2024-01-31")
    try:
        return date(int(match[1]), int(match[3]), int(match[4]))
    except ValueError:
        raise ValueError(f"{value!r} is not a valid date: write year-month-day") from None


Day = Annotated[date, BeforeValidator(_day), WithJsonSchema({"type": ["string", "integer"]})]

_PRESETS = ("@once", "@hourly", "@daily", "@weekly", "@monthly", "@quarterly", "@yearly")
_SYNONYMS = {"@midnight": "@daily", "@annually": "@yearly"}


def _cron(line: str) -> None:
    if line in _PRESETS:
        return
    remedy = f"write five fields, as in '30 2 * * *', one of {', '.join(_PRESETS)}, or null"
    if len(line.split()) != 5:
        raise ValueError(f"{line!r} is not a cron line: {remedy}")
    spend(line.count(","), "Shorten `cron_expression`.")
    try:
        CronSim(line, datetime(2024, 1, 1))
    except CronSimError as error:
        raise ValueError(f"{line!r} is not a cron line ({str(error).lower()}): {remedy}") from None


Cron = Annotated[
    str,
    AfterValidator(lambda line: _SYNONYMS.get(line.strip(), " ".join(line.split()))),
    _checked_by(_cron),
]


def _zone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, RecursionError):
        raise ValueError(f"{name!r} is not a time zone: write one like Europe/Warsaw") from None


TimeZone = Annotated[str, _checked_by(_zone)]
