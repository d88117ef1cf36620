"""Packs the project's code, without its secrets, for pods and for Spark clusters."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import yaml
from rich.filesize import decimal

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.archive import DESCRIPTION, Description, archive_hash, pack
from kedro_airflow_k8s.files.image import as_pattern
from kedro_airflow_k8s.project.code import CodeFiles
from kedro_airflow_k8s.project.configuration import flatten

WARNING_MIB = 20
LIMIT_MIB = 200
_REMEDY = (
    "List what tasks do not need in .dockerignore, and move data to data/ or to shared storage."
)
# A default could be a secret, unless it is empty.
_ONLY_A_RESOLVER = re.compile(
    r"""\$\{(?!oc\.decode|oc\.create)[\w.]+:\s*[\w./-]+\s*(,\s*(null|""|'')?\s*)?\}"""
)
_PLAIN_CREDENTIALS = re.compile(r"(^|/)credentials([^/]*\.ya?ml$|/)")
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.){0,200}?[\w+/]{20}")


@dataclass(frozen=True)
class ShippedCode:
    files: Mapping[str, bytes]
    """The project's files, by path."""
    description: Description
    kept_back: list[str]
    """Files that are not shipped because they look like secrets. Tasks use the image's copy."""

    @cached_property
    def content(self) -> bytes:
        return pack({**self.files, DESCRIPTION: self.description.encode()})

    @cached_property
    def hash(self) -> str:
        return archive_hash(self.content)

    @property
    def warnings(self) -> tuple[str, ...]:
        sizes = {name: len(content) for name, content in self.files.items()}
        if sum(sizes.values()) <= WARNING_MIB << 20:
            return ()
        cause = f"Each task downloads the shipped code, which is over {WARNING_MIB} MiB."
        return (f"{cause} {_largest(sizes)} {_REMEDY}",)


def ship(code: CodeFiles, ignored_requirements: Collection[str]) -> ShippedCode:
    # Its parser takes long to import, and a DAG that ships no code needs none.
    from kedro_airflow_k8s.project.requirements import declared_requirements

    project = code.project
    with reading_code():
        names = code.shipped
        files = packable_files(code, names)
        requirements = declared_requirements(project, ignored_requirements)
        left_out = [name for name in names if name not in files]
        keys = [name for name in left_out if not code.is_secret(name)]
    # Kedro refuses an environment that has no folder.
    for env in {project.base_env, project.default_env, project.env} if code.conf else ():
        files.setdefault(f"{code.conf}/{env}/.gitkeep".removeprefix("./"), b"")
    description = Description(
        package=project.metadata.package_name,
        source=project.source_folder,
        conf=code.conf,
        credentials=[*code.credentials, *map(as_pattern, keys)],
        requirements=requirements,
    )
    kept_back = [name for name in left_out if not _PLAIN_CREDENTIALS.search(name)]
    return ShippedCode(dict(sorted(files.items())), description, kept_back)


def packable_files(code: CodeFiles, names: Iterable[str]) -> dict[str, bytes]:
    """The contents of those of the files that hold no secret."""
    project, files = code.project, {}
    if "://" not in project.conf_source and not code.conf:
        raise PluginError(
            f"The configuration {project.conf_source} cannot be packed without the risk of its "
            "credentials. Use a folder inside the project."
        )
    sizes = {name: (project.path / name).stat().st_size for name in names}
    if sum(sizes.values()) > LIMIT_MIB << 20:
        raise PluginError(
            f"The project's code is over {LIMIT_MIB} MiB, too much to pack. {_largest(sizes)} "
            + _REMEDY
        )
    for name in (name for name in sizes if not code.is_private(name)):
        file = project.path / name
        if not code.is_secret(name):
            content = file.read_bytes()
            # Without its zeros, UTF-16 reads as ASCII.
            if name.endswith(".py") or not _PRIVATE_KEY.search(content.replace(b"\0", b"")):
                files[name] = content
        elif code.is_credentials_file(name) and (resolvers := _resolvers_only(file.read_bytes())):
            files[name] = resolvers
    return files


@contextmanager
def reading_code() -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise PluginError(
            f"The project's code cannot be read: {error}. Fix that file, or list it in "
            ".dockerignore."
        ) from None


def _resolvers_only(content: bytes) -> bytes | None:
    """A credentials file whose every value is a resolver, without its comments. Otherwise None."""
    with suppress(yaml.YAMLError, AttributeError, RecursionError):
        entries = yaml.safe_load(content)
        values = [value for _, value in flatten(entries) if not isinstance(value, Mapping)]
        if values and all(_ONLY_A_RESOLVER.fullmatch(str(value)) for value in values):
            return yaml.safe_dump(entries).encode()
    return None


def _largest(sizes: Mapping[str, int]) -> str:
    largest = sorted(sizes, key=lambda name: -sizes[name])[:5]
    return f"The largest files: {', '.join(f'{n} ({decimal(sizes[n])})' for n in largest)}."
