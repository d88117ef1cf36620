"""Turns settings files into a PluginConfig, or into a list of every mistake in them."""

from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kedro_airflow_k8s.config.budget import OverBudget, once, one_budget, size_of, spend
from kedro_airflow_k8s.config.files import ConfSource, deep_merge, dotted, read_settings
from kedro_airflow_k8s.config.mistakes import cause_of
from kedro_airflow_k8s.config.model import PluginConfig, RunConfig
from kedro_airflow_k8s.config.yaml_reader import Document, KeyPath
from kedro_airflow_k8s.errors import PluginError

_MAX_LISTED = 100
_MAX_LETTERS = 2000
_VALUES_IN_A_PIPELINE = 20


class ConfigError(PluginError):
    """Every mistake in the settings. `settings` is what was read, unvalidated."""

    def __init__(self, mistakes: list[str], settings: dict[str, object]) -> None:
        shown = [_shortened(mistake) for mistake in mistakes[:_MAX_LISTED]]
        heading = f"The settings have {len(mistakes)} mistakes:"
        if len(mistakes) > _MAX_LISTED:
            heading = f"The settings have more than {_MAX_LISTED} mistakes. These are the first:"
        listed = "\n".join([heading, *shown])
        super().__init__(shown[0] if len(mistakes) == 1 else listed.replace("\n", "\n  - "))
        self.mistakes = mistakes
        self.settings = settings

    def names_under(self, key: str, pipeline: str) -> list[str]:
        """The names that a section of `run_config` defines, whether or not it is valid."""
        for path in (("pipelines", pipeline, key), ("run_config", key)):
            section: object = self.settings
            for step in path:
                section = section.get(step) if isinstance(section, dict) else None
            if isinstance(section, dict):
                return list(section)
        return []


@one_budget()
def load_config(source: ConfSource, env: str, base_env: str = "base") -> PluginConfig:
    document, mistakes = read_settings(source, [base_env, env])
    settings = _with_whole_pipelines(document)
    found: list[ErrorDetails] = []
    try:
        # Pipelines repeat the mistakes of `run_config`, and may use up the budget with them.
        for part in ({key: settings[key] for key in settings if key != "pipelines"}, settings):
            try:
                config = PluginConfig.model_validate(part)
            except ValidationError as error:
                found = error.errors()
    except OverBudget:
        if not found:
            raise
    mistakes += dict.fromkeys(_describe(found, document))
    if mistakes:
        raise ConfigError(mistakes, settings)
    return config


def with_flags(config: PluginConfig, flags: dict[str, tuple[str, object]]) -> PluginConfig:
    """Lay command-line values over `run_config`. `flags` maps a key to its flag and value."""
    given = {key: value for key, (_, value) in flags.items()}
    written = config.run_config.model_dump(exclude_unset=True)
    try:
        settings = RunConfig.model_validate(written | given)
    except ValidationError as error:
        detail = error.errors()[0]
        where = flags[str(detail["loc"][0])][0] if detail["loc"] else "run_config"
        raise PluginError(f"{where}: {cause_of(detail)}") from None
    return config.model_copy(update={"run_config": settings})


def _with_whole_pipelines(document: Document) -> dict[str, object]:
    """The settings with each pipeline's laid over `run_config`, if the budget allows for that."""
    shared, pipelines = _mapping(document.data, "run_config"), _mapping(document.data, "pipelines")
    sizes = {key: size_of(value) for key, value in shared.items() if isinstance(value, dict)}
    whole = {}
    for name, own in pipelines.items():
        # Sections that a pipeline leaves alone are shared with `run_config`, and checked once.
        copied = sum(sizes.get(key, 0) for key in _mapping(pipelines, name))
        spend(
            _VALUES_IN_A_PIPELINE + len(shared) + copied,
            "A pipeline copies each section of `run_config` that it changes: list fewer "
            "pipelines, or shorten those sections.",
            f"{document.origins['pipelines', name]}: pipelines",
        )
        whole[name] = deep_merge(shared, own)
    # Commands work out profiles for one pipeline at a time, so only the largest counts.
    spend(
        max(map(_copied_defaults, (shared, *whole.values()))),
        "Each profile copies `profile_defaults`: shorten that, or define fewer profiles.",
    )
    return document.data | {"pipelines": whole} if whole else document.data


def _copied_defaults(settings: object) -> int:
    defaults = _mapping(settings, "profile_defaults")
    return len(_mapping(settings, "resources")) * once("size", size_of, defaults)


def _mapping(section: object, key: str) -> dict[str, object]:
    value = section.get(key) if isinstance(section, dict) else None
    return value if isinstance(value, dict) else {}


def _shortened(mistake: str) -> str:
    """Cut a long value out of the middle, and keep the key before it and the remedy after it."""
    half = _MAX_LETTERS // 2
    return mistake if len(mistake) <= _MAX_LETTERS else f"{mistake[:half]} … {mistake[-half:]}"


def _describe(details: list[ErrorDetails], document: Document) -> Iterator[str]:
    for (path, _), detail in {(_written_at(d, document), d["msg"]): d for d in details}.items():
        nearest = next(p for n in range(len(path), -1, -1) if (p := path[:n]) in document.origins)
        yield f"{document.origins[nearest]}: {dotted(path)}: {cause_of(detail)}"


def _written_at(detail: ErrorDetails, document: Document) -> KeyPath:
    path: KeyPath = tuple(key for key in detail["loc"] if key != "[key]")
    is_missing = detail["type"] == "missing" or "is required" in detail["msg"]
    written = path[:-1] if is_missing else path
    if path[:1] == ("pipelines",) and len(path) > 2 and written not in document.origins:
        # The pipeline inherited the mistake; it is reported once, where it was written.
        return "run_config", *path[2:]
    return path
