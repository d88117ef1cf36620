"""Lists the project's files that its image holds, by Docker's rules for .dockerignore.

Libraries for .gitignore do not fit: Docker anchors every pattern at the project's folder, and lets
`!` bring back a file from a folder that is left out.
"""

import copy
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from kedro_airflow_k8s.errors import PluginError

KEY_FILES = (
    *(f"*credentials*.{ending}" for ending in ("json", "toml", "yaml", "yml")),
    *("*.env", "*.key", "*.keytab", "*.p12", "*.pem", "*.pfx"),
    *("id_ecdsa*", "id_ed25519*", "id_rsa*", ".aws", ".netrc", ".pypirc", ".ssh", "config.local"),
)
"""The names of files and folders that usually hold a secret."""

_TOKEN = re.compile(r"\*\*/?|\[(?:\\.|[^]\\])+\]|\\.|.")
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_SPECIAL = re.compile(r"([][*?\\^(){}+|\x00-\x1f\x85\u2028\u2029]|^[\s!#]|\s$)+")


@dataclass(frozen=True)
class _Rule:
    keeps: bool
    pattern: re.Pattern[str]
    """Matches the paths that the rule names, and all below them."""
    start: str
    """The text before the first wildcard."""


class ImageFiles:
    """What `COPY . .` copies of a project. Paths are relative to it."""

    def __init__(self, project: Path, rules: str) -> None:
        self._project = project
        lines = enumerate(rules.removeprefix("\ufeff").splitlines(), 1)
        self._rules = [_rule(line, n) for n, line in lines if line.strip() and line[0] != "#"]

    def allows(self, path: str) -> bool:
        """Whether the rules let a file in, if there is one at this path."""
        matching = (rule for rule in reversed(self._rules) if rule.pattern.fullmatch(path))
        return next((rule.keeps for rule in matching), True)

    def holds(self, path: str) -> bool:
        """Whether the file can be opened in the image. Docker copies a link, and not its target."""
        parts = path.split("/")
        for end in range(1, len(parts) + 1):
            if os.path.islink(link := os.path.join(self._project, *parts[:end])):
                target = posixpath.join(*parts[: end - 1], os.readlink(link), *parts[end:])
                target = posixpath.normpath(target)
                leads_inside = os.path.exists(link) and not target.startswith(("/", "../"))
                return leads_inside and self.allows("/".join(parts[:end])) and self.holds(target)
        return self.allows(path) and (self._project / path).exists()

    def may_hold(self, path: str) -> bool:
        """Whether the rules let in the file, or anything below the folder."""
        return self.allows(path) or any(_may_keep_below(rule, f"{path}/") for rule in self._rules)

    def letting_in(self, folders: Collection[str]) -> "ImageFiles":
        """The same without the rules that leave out any of these folders as a whole."""
        wider = copy.copy(self)
        wider._rules = [
            rule
            for rule in self._rules
            if rule.keeps or not any(map(rule.pattern.fullmatch, folders))
        ]
        return wider

    def listed(self, folder: str = "") -> Iterator[str]:
        """The paths below a folder. A folder's ends in `/`, and links are not followed."""
        for entry in list(os.scandir(self._project / folder)):
            path = folder + entry.name
            kept = self.allows(path)
            if not entry.is_dir(follow_symlinks=False):
                yield from [path] if kept else []
            elif self.may_hold(path):
                inside = list(self.listed(f"{path}/"))
                yield from [f"{path}/", *inside] if kept or inside else []


def ignore_file(project: Path) -> Path | None:
    """The file that `docker build .` takes its rules from."""
    files = (project / "Dockerfile.dockerignore", project / ".dockerignore")
    return next(filter(Path.is_file, files), None)


def ignore_rules(project: Path) -> str:
    """The text of the `ignore_file`. Empty if the project has none."""
    return file.read_text("utf-8", "replace") if (file := ignore_file(project)) else ""


def image_files(project: Path, rules: str) -> list[str]:
    """The paths that `COPY . .` copies, sorted."""
    return sorted(ImageFiles(project, rules).listed())


def as_pattern(path: str) -> str:
    """A pattern that matches the path. A wildcard stands for each character that has a meaning.

    Docker's escape, the backslash, separates folders on Windows. Podman reads `(` and `+` as a
    regular expression does.
    """
    return _SPECIAL.sub("*", path)


def _may_keep_below(rule: _Rule, folder: str) -> bool:
    return rule.keeps and (rule.start.startswith(folder) or folder.startswith(rule.start))


def _rule(line: str, number: int) -> _Rule:
    keeps = line.strip().startswith("!")
    text = posixpath.normpath(line.strip().removeprefix("!").strip()).lstrip("/")
    try:
        pattern = re.compile("".join(map(_regex, _TOKEN.findall(text))) + "(/.*)?", re.DOTALL)
    except re.error:
        raise PluginError(
            f".dockerignore, line {number}: {line.strip()!r} is not a pattern that Docker reads. "
            "Fix its brackets, or write \\[ for a bracket in a name."
        ) from None
    return _Rule(keeps, pattern, re.split(r"[*?[\\]", text)[0])


def _regex(token: str) -> str:
    return _WILDCARDS.get(token) or (token if token[0] == "[" else re.escape(token[-1]))
