"""Chooses the project's files that count as its code: for an archive, and for the DAG's digest."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kedro.framework.project import settings

from kedro_airflow_k8s.contract.hashes import name_hashes
from kedro_airflow_k8s.contract.header import FIRST_LINE
from kedro_airflow_k8s.contract.names import DATA_FOLDER, base_name
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.contract.payload import CodeSpec
from kedro_airflow_k8s.files.code import (
    PROGRAMS,
    content_labels,
    files_at,
    is_litter,
    is_named_like_a_secret,
)
from kedro_airflow_k8s.files.image import ImageFiles
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.project.git import ignored_by_git
from kedro_airflow_k8s.project.image import (
    PRIVATE_ENV,
    credentials_patterns,
    image_of,
    is_in_project,
    pattern_of,
    relative_folder,
    without_credentials,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.snapshot import Graph

# What tools leave at the top of a project.
_NOT_CODE = {DATA_FOLDER, "build", "dags", "dist", "htmlcov", "metastore_db", "spark-warehouse"}
_NOT_CODE |= {"mlartifacts", "mlruns"}
_CODE_SUFFIXES = (*PROGRAMS, ".sh", ".j2", ".jinja", ".yml", ".yaml")
# Every task hashes the inputs that count as code.
_SMALL_INPUT = 1 << 20
_IMPORTED = re.compile(rb"(?m)^[ \t]*(?:import|from) +(\w+)")
_START_OF_A_PATH = re.compile(rb"""(?m)(?:["']|: +|- +|/ )(?:\./)?([\w.-]+)(?:["'/]|\r?$)""")

Names = list[str]
"""Paths from the project's folder."""


class CodeFiles:
    """The image's files that are code. The lists of names may still include credentials."""

    def __init__(self, project: Project, graph: Graph) -> None:
        self.project = project
        self._without_results = _without_results(graph, project.path)
        extras = (file for each in graph.datasets.values() for file in each.extra_files)
        self._named = [file for file in extras if file.place == "local"]
        read = {name for node in graph.nodes for name in node.inputs}
        inputs = (graph.datasets[name] for name in read if base_name(name) not in graph.writers)
        loaded = [file for dataset in inputs for file in dataset.files_to_load]
        paths = filter(is_in_project, {str(file.path) for file in loaded})
        self._inputs = sorted(path for path in paths if not is_within(path, DATA_FOLDER))
        self.image = image_of(
            project, [*self._named, *(f for f in loaded if f.path in self._inputs)]
        )
        self.conf = relative_folder(project, project.conf_source)
        own = relative_folder(project, str(project.path / settings.CONF_SOURCE))
        self._confs = sorted(filter(None, {self.conf, own}))
        self.credentials = [rule for each in self._confs for rule in credentials_patterns(each)]
        self._without_credentials = without_credentials(project, *self._confs)

    @property
    def essential(self) -> Names:
        """The source, the configuration, and the queries and scripts that these name."""
        parts = (self._source, self._configuration, self._named_files)
        files = [name for part in parts for names in part.values() for name in names]
        logging = self._at(f"{self.conf}/logging.yml") if self.conf else []
        return sorted({"pyproject.toml", *files, *logging})

    @property
    def shipped(self) -> Names:
        """`essential`, and the image's other files except data, results and tools' output.

        A file that git ignores goes in only if the code or a dataset may mean it.
        """
        others = filter(self._without_results.allows, self._in(self._tops))
        wanted = (n for n in others if is_within(n, *self._mentioned) or not self._is_ignored(n))
        inputs = (name for path in self._inputs for name in self._at(path))
        names = {*self.essential, *wanted, *filter(self._rules.allows, inputs)}
        # Git usually ignores this file, and without it Kedro's telemetry assumes consent.
        names.update(self._at(".telemetry"))
        return sorted(name for name in names if not self.is_private(name))

    @property
    def only_in_the_image(self) -> Names:
        """The image's data, private settings and credentials, which are never shipped."""
        others = filter(self.image.holds, self._in(self._tops))
        kept_back = (name for name in others if self.is_private(name) or self.is_secret(name))
        return sorted({*self.in_the_image(DATA_FOLDER), *kept_back})

    def in_the_image(self, path: str) -> Names:
        """Every file that the image has at this path, be it code or not."""
        is_folder = (self.project.path / path).is_dir()
        names = self.image.listed(f"{path}/") if is_folder else [path]
        files = (n for n in names if "/__pycache__/" not in n and (self.project.path / n).is_file())
        return list(filter(self.image.holds, files))

    def is_credentials_file(self, name: str) -> bool:
        """Whether Kedro reads credentials from it."""
        return not self._without_credentials.allows(name)

    def is_secret(self, name: str) -> bool:
        """Whether the name of the file, or of the one that it links to, marks it as a secret."""
        target, project = (self.project.path / name).resolve(), self.project.path
        shared = next(filter(project.is_relative_to, target.parents), target.anchor)
        real = target.relative_to(shared)
        return ".git" in real.parts or any(
            is_named_like_a_secret(n) or self.is_credentials_file(n)
            for n in {name, real.as_posix()}
        )

    def is_private(self, name: str) -> bool:
        """Whether it is one person's settings, in conf/local."""
        folders = [(self.project.path / conf / PRIVATE_ENV).resolve() for conf in self._confs]
        return any(map((self.project.path / name).resolve().is_relative_to, folders))

    def digest(self, must_match: bool) -> CodeSpec:
        """What tasks compare their image with."""

        def hashes(part: dict[str, Names]) -> dict[str, str]:
            found, top = {}, self.project.path
            for root, names in part.items():
                own = (n for n in names if not (self.is_private(n) and not self.image.holds(n)))
                own = (n for n in own if not is_named_like_a_secret(n))
                files = (top / n for n in own if not self.is_credentials_file(n))
                found[root] = name_hashes(content_labels(top / root, files))
            # An environment counts even when empty, since the image may still have its files.
            envs = [root for root in self._configuration if not self.is_private(root)]
            return {root: each for root, each in found.items() if each or root in envs}

        inputs = (name for name in self._inputs if self._holds(name) and not self._is_ignored(name))
        inputs = (n for n in inputs if (self.project.path / n).stat().st_size <= _SMALL_INPUT)
        return CodeSpec(
            source=hashes(self._source | self._named_files | {n: [n] for n in inputs}),
            configuration=hashes(self._configuration),
            credentials=self.credentials,
            must_match=must_match,
        )

    @cached_property
    def _source(self) -> dict[str, Names]:
        """By each package or module of the source folder."""
        source, package = self.project.source_folder, self.project.metadata.package_name
        # With the package at the top of the project, its neighbours are data/, conf/ and the like.
        entries = [] if source == "." else (self.project.path / source).iterdir()
        roots = [f"{source}/{e.name}" for e in entries if e.name != "tests" and not is_litter(e)]
        return self._allowed({root: self._at(root) for root in sorted(roots) or [package]})

    @cached_property
    def _configuration(self) -> dict[str, Names]:
        """By each environment's folder."""
        envs = sorted({self.project.base_env, self.project.env}) if self.conf else []
        folders = {env: f"{self.conf}/{env}".removeprefix("./") for env in envs}
        private = folders.pop(PRIVATE_ENV, None)
        found = self._allowed({folder: self._at(folder) for folder in folders.values()})
        if private and (own := list(filter(self.image.allows, self._at(private)))):
            found[private] = own
        return found

    @cached_property
    def _known(self) -> set[str]:
        parts = (self._source, self._configuration)
        return {name for part in parts for names in part.values() for name in names}

    @cached_property
    def _mentioned(self) -> Names:
        """The files and folders at the top whose names are in the source or the configuration."""
        words = set[str]()
        for name in (name for name in self._known if name.endswith(_CODE_SUFFIXES)):
            text = (self.project.path / name).read_bytes()
            found = (*_IMPORTED.findall(text), *_START_OF_A_PATH.findall(text))
            words.update(word.decode() for word in found)
        words -= {"pyproject.toml", self.project.source_folder, *self._confs}
        return [top for top in self._tops if {top, top.removesuffix(".py")} & words]

    @cached_property
    def _named_files(self) -> dict[str, Names]:
        """The files outside those folders that a dataset names, and code that their text names."""
        mentioned = filter(self._without_results.allows, self._in(self._mentioned))
        paths = filter(is_in_project, (str(file.path) for file in self._named))
        named = self._allowed({p: [p] for p in paths if (self.project.path / p).is_file()})
        named |= {name: [name] for name in mentioned if name.endswith(_CODE_SUFFIXES)}
        return {name: named[name] for name in sorted(named.keys() - self._known)}

    @cached_property
    def _rules(self) -> ImageFiles:
        """The image's rules, less any that leave out all of the source."""
        files = (name for names in self._source.values() for name in names)
        has_source = any(map(self.image.allows, files))
        return self.image if has_source else self.image.letting_in(self._source)

    @cached_property
    def _ignored(self) -> Names:
        return ignored_by_git(self.project.path)

    def _is_ignored(self, name: str) -> bool:
        return is_within(name, *self._ignored)

    @cached_property
    def _tops(self) -> Names:
        entries = sorted(self.project.path.iterdir())
        return [e.name for e in entries if e.name not in _NOT_CODE and not is_litter(e)]

    def _in(self, paths: Iterable[str]) -> Iterator[str]:
        """The image's files at these paths, without compiled DAGs and the files beside them."""
        for path in filter(self._rules.may_hold, paths):
            if not (place := self.project.path / path).is_dir():
                yield from [path] if self._holds(path) and not is_a_dag(place) else []
            elif place.is_symlink():
                yield from filter(self._holds, self._at(path))
            elif not any(map(is_a_dag, inner := sorted(place.iterdir()))):
                yield from self._in(f"{path}/{e.name}" for e in inner if not is_litter(e))

    def _holds(self, name: str) -> bool:
        return (self.project.path / name).is_file() and self._rules.holds(name)

    def _at(self, path: str) -> Names:
        top = self.project.path
        return [file.relative_to(top).as_posix() for file in files_at(top / path)]

    def _allowed(self, part: dict[str, Names]) -> dict[str, Names]:
        kept = {root: list(filter(self.image.allows, names)) for root, names in part.items()}
        if any(kept.values()):
            return kept
        # An image that has nothing of a part gets it in another way, such as a wheel or an archive.
        wider = self.image.letting_in(part)
        return {root: list(filter(wider.allows, names)) for root, names in part.items()}


def _without_results(graph: Graph, project: Path) -> ImageFiles:
    """Rules that leave out the local files that the nodes write, unless they start as inputs."""

    def patterns(datasets: Iterable[DatasetSpec]) -> set[str]:
        paths = {str(each.path) for each in datasets if each.place == "local" and each.path}
        return {pattern_of(path, project) for path in paths if is_in_project(path)}

    outputs = {name for node in graph.nodes for name in node.outputs}
    results = patterns(graph.datasets[name] for name in outputs)
    inputs = patterns(each for name, each in graph.datasets.items() if name not in outputs)
    # A path that starts with a run parameter could mean any file.
    rules = [each for each in sorted(results) if not each.startswith("*")]
    return ImageFiles(project, "\n".join([*rules, *(f"!{each}" for each in sorted(inputs))]))


def is_a_dag(file: Path) -> bool:
    if file.suffix == ".py":
        with suppress(OSError), file.open("rb") as stream:
            return stream.readline().startswith(FIRST_LINE.encode())
    return False
