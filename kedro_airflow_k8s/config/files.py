"""Finds the settings files of an environment, and merges them over those of `base`."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any

import fsspec

from kedro_airflow_k8s.config.budget import size_of, spend
from kedro_airflow_k8s.config.yaml_reader import MAX_BYTES, Document, KeyPath, read_yaml
from kedro_airflow_k8s.errors import PluginError, suggest

_FILE_NAME = re.compile(r"airflow-k8s.*\.ya?ml", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(\$?)\$\{([a-z_][a-z0-9_]*)(?:\|([^}]*))?\}")
_VALUES_IN_A_FILE = 500


class MissingSettings(PluginError):
    """No settings file exists."""


class ConfSource:
    """Kedro's configuration folder: a path, a URL, or the archive that `kedro package` makes."""

    def __init__(self, location: str, shown_as: str) -> None:
        self.shown_as = shown_as
        if os.path.isfile(location) and (protocol := _archive_protocol(location)):
            self._fs = fsspec.filesystem(protocol, fo=location)
            self._root = self._fs.ls("", detail=False)[-1].rstrip("/")
        else:
            self._fs, self._root = fsspec.core.url_to_fs(location)
        if not self._fs.isdir(self._root):
            raise PluginError(
                f"The configuration folder '{shown_as}' does not exist. Check --conf-source."
            )

    def require(self, env: str) -> None:
        if not self._fs.isdir(f"{self._root}/{env}"):
            known = [name for name in self._names("") if self._fs.isdir(f"{self._root}/{name}")]
            raise PluginError(
                f"The environment '{env}' has no folder in '{self.shown_as}'. {suggest(env, known)}"
            )

    def documents(self, env: str) -> Iterator[Document]:
        if not self._fs.isdir(f"{self._root}/{env}"):
            return
        for name in filter(_FILE_NAME.fullmatch, self._names(env)):
            shown = f"{self.shown_as}/{env}/{name}"
            try:
                with self._fs.open(f"{self._root}/{env}/{name}", "rb") as file:
                    content = file.read(MAX_BYTES + 1)
            except OSError as error:
                raise PluginError(f"{shown}: cannot be read ({error.strerror}).") from None
            spend(_VALUES_IN_A_FILE + size_of(content), "Use fewer or shorter files.", shown)
            yield read_yaml(content, shown)

    def read(self, name: str) -> bytes | None:
        """A file at the top of the folder, or None if there is none."""
        if not self._fs.exists(path := f"{self._root}/{name}"):
            return None
        try:
            return bytes(self._fs.cat_file(path))
        except OSError as error:
            raise PluginError(
                f"{self.shown_as}/{name}: cannot be read ({error.strerror})."
            ) from None

    def _names(self, folder: str) -> list[str]:
        paths = self._fs.ls(f"{self._root}/{folder}".rstrip("/"), detail=False)
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)


def _archive_protocol(path: str) -> str | None:
    return "zip" if zipfile.is_zipfile(path) else "tar" if tarfile.is_tarfile(path) else None


def read_settings(source: ConfSource, envs: list[str]) -> tuple[Document, list[str]]:
    """The merged settings of `envs`, later ones winning, and the mistakes seen on the way."""
    merged, mistakes, found = Document(), [], False
    for env in dict.fromkeys(envs):
        seen = Document()
        for document in source.documents(env):
            found = True
            for path in _conflicts(seen.data, document.data, ()):
                mistakes.append(
                    f"{document.origins[path]}: {dotted(path)}: also set in "
                    f"{seen.origins[path]}. Remove one of the two."
                )
            _overlay(seen, document)
        _overlay(merged, seen)
    if not found:
        raise MissingSettings(
            f"No airflow-k8s.yaml was found in {source.shown_as}/{envs[0]}. "
            "Create it with `kedro airflow-k8s init`."
        )
    merged.data = _fill(merged.data, (), merged, mistakes)
    return merged, mistakes


def deep_merge(base: Any, over: Any) -> Any:
    """Lay `over` on `base`. Mappings merge, an empty section is ignored, all else replaces."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: deep_merge(base.get(key), value) for key, value in over.items()}
    return base if over is None and isinstance(base, dict | list) else over


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def _overlay(base: Document, over: Document) -> None:
    base.data = deep_merge(base.data, over.data)
    base.origins |= over.origins


def _conflicts(first: object, second: object, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in (key for key in second if key in first):
            yield from _conflicts(first[key], second[key], (*path, key))
    elif first is not None and second is not None and first != second:
        yield path


def _fill(value: object, path: KeyPath, document: Document, mistakes: list[str]) -> Any:
    """Replace `${name}` and `${name|fallback}` with the variable KEDRO_CONFIG_<NAME>."""
    if isinstance(value, dict):
        return {key: _fill(item, (*path, key), document, mistakes) for key, item in value.items()}
    if isinstance(value, list):
        return [_fill(item, (*path, i), document, mistakes) for i, item in enumerate(value)]
    if not isinstance(value, str) or "${" not in value:
        return value
    where, unset = document.origins[path], dict[str, str]()

    def replace(match: re.Match[str]) -> str:
        escape, name, fallback = match.groups()
        if escape:
            return match[0][1:]
        variable = f"KEDRO_CONFIG_{name.upper()}"
        found = os.environ.get(variable, fallback)
        if found is None and name in ("commit_id", "branch_name"):
            unset[name] = variable
            return name
        spend(size_of(found), "Use fewer placeholders.", where)
        return match[0] if found is None else found

    # After the last brace, each `${name|` would be searched to the end of the text in vain.
    end = value.rfind("}") + 1
    filled = _PLACEHOLDER.sub(replace, value[:end]) + value[end:]
    mistakes += (
        f"{where}: {dotted(path)}: {variable} is not set. "
        f"Set it, or give a fallback: ${{{name}|dirty}}."
        for name, variable in unset.items()
    )
    return filled
