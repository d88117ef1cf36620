"""Computes each node's fingerprint from its code, parameters, datasets and upstream nodes."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from kedro.config import AbstractConfigLoader
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.kedro_api.catalog import get_dataset, instantiated
from kedro_airflow_k8s.kedro_api.nodes import wiring
from kedro_airflow_k8s.runtime.origins import Origins, origins_of
from kedro_airflow_k8s.savepoints import digests
from kedro_airflow_k8s.savepoints.code import ProjectCode
from kedro_airflow_k8s.savepoints.configuration import common_configuration
from kedro_airflow_k8s.savepoints.datasets import Dataset, describe
from kedro_airflow_k8s.savepoints.digests import Fingerprint, Ingredients, Uncacheable, digest
from kedro_airflow_k8s.savepoints.sources import installed_versions

NO_CACHE_TAG = "no-cache"


class Fingerprinter:
    """Collects nodes' ingredients. Create it before a node runs or a dataset class is imported."""

    def __init__(
        self, package: str, project: Path, catalog: DataCatalog, loader: AbstractConfigLoader
    ) -> None:
        self._package = package
        self.code = ProjectCode(package, project)
        self._digests = self.code.ingredients
        self._catalog = catalog
        self._config_loader = loader
        self._datasets: dict[str, Dataset] = {}

    def dataset(self, name: str) -> Dataset:
        if name not in self._datasets:
            self._datasets[name] = describe(self._catalog, name)
        return self._datasets[name]

    def roots(self, names: Iterable[str]) -> list[str]:
        """The paths of those datasets that are in files."""
        roots = []
        for name in (name for name in names if not is_parameter(name)):
            with suppress(Uncacheable):
                roots += [location.root] if (location := self.dataset(name).location) else []
        return roots

    def refresh(self) -> None:
        """Forget the variables, files and dataset definitions that a node may have changed."""
        self.code.forget_values()
        # The runtime itself replaces in-memory datasets, so those are left as they were.
        self._datasets = {name: known for name, known in self._datasets.items() if known.in_memory}

    @cached_property
    def packages(self) -> Ingredients:
        return installed_versions(self._package)

    def own_ingredients(self, node: Node, origins: Origins) -> Ingredients:
        """The node's ingredients, less installed packages and upstream nodes. Or Uncacheable."""
        wired = digest([node.name, *wiring(node), node.inputs, node.outputs, sorted(node.tags)])
        ingredients = (
            self._common | self._digests("its function", node.func) | {"its wiring": wired}
        )
        for name in node.inputs:
            if is_parameter(name):
                ingredients |= self._parameter(name)
                continue
            dataset = self.dataset(name)
            ingredients |= self._definition(dataset)
            if name not in origins or not _reads_what_is_written(
                dataset, self.dataset(origins[name][1])
            ):
                ingredients |= self._outside_input(dataset)
        for name in node.outputs:
            ingredients |= self._definition(self.dataset(name))
        return ingredients

    def survey(self, pipeline: Pipeline, nodes: Collection[str]) -> dict[str, Fingerprint]:
        """Fingerprint each of the nodes by itself. `with_upstream_nodes` completes the result."""
        origins = origins_of(pipeline)
        overlaps = self._overlaps(pipeline)
        found = {}
        for node in (node for node in pipeline.nodes if node.name in nodes):
            try:
                self._refuse_if_never_cached(node, overlaps)
                ingredients = self.packages | self.own_ingredients(node, origins[node.name])
                found[node.name] = Fingerprint(ingredients)
            except Uncacheable as error:
                found[node.name] = Fingerprint(refusal=str(error))
        return found

    def _refuse_if_never_cached(self, node: Node, overlaps: Mapping[str, str]) -> None:
        if NO_CACHE_TAG in node.tags:
            raise Uncacheable(f"it is tagged {NO_CACHE_TAG}")
        if not node.outputs:
            raise Uncacheable("it has no outputs")
        if node.confirms:
            raise Uncacheable("it confirms a dataset")
        for dataset in map(self.dataset, node.outputs):
            if dataset.appends:
                raise Uncacheable(f"saving output {dataset.name} depends on what is there already")
            if not dataset.in_memory and dataset.location is None:
                raise Uncacheable(f"output {dataset.name} is not in files, so it cannot be checked")
            if dataset.pinned_version:
                raise Uncacheable(f"readers of output {dataset.name} are pinned to another version")
        for name in (*node.inputs, *node.outputs):
            if name in overlaps:
                raise Uncacheable(f"datasets {name} and {overlaps[name]} share files")

    def _overlaps(self, pipeline: Pipeline) -> dict[str, str]:
        """Pair the datasets that have files in common, where the pipeline writes either one."""
        outputs = pipeline.all_outputs()
        names = sorted(outputs | pipeline.inputs())
        roots = {name: PurePosixPath(root) for name in names for root in self.roots([name])}
        names_at: dict[PurePosixPath, list[str]] = {}
        for name, root in roots.items():
            names_at.setdefault(root, []).append(name)
        overlaps = {}
        for name, root in roots.items():
            for other in (n for path in (root, *root.parents) for n in names_at.get(path, ())):
                if other != name and (name in outputs or other in outputs):
                    overlaps[name], overlaps[other] = other, name
        return overlaps

    @cached_property
    def _common(self) -> Ingredients:
        """The ingredients that every node has."""
        # Savepoints of release 1.0 lack this, and so never match.
        ingredients = {"the kind of fingerprint": "2", **self.code.common}
        for label, settings in common_configuration(self.code, self._config_loader):
            ingredients |= self._digests(label, settings, with_files=False)
        return ingredients

    def _parameter(self, name: str) -> Ingredients:
        if instantiated(self._catalog, name) is None:
            raise Uncacheable(f"{name} is not defined")
        value = get_dataset(self._catalog, name).load()
        ingredients: Ingredients = {}
        for path, leaf in _leaves("" if name == "parameters" else name[len("params:") :], value):
            ingredients |= self._digests(f"parameter {path}", leaf)
        return ingredients | self._digests(f"{digests.WHOLE_PARAMETER}{name}", value)

    def _definition(self, dataset: Dataset) -> Ingredients:
        ingredients = self._digests(f"the definition of {dataset.name}", dataset.definition, False)
        if dataset.side_files:
            listings = [location.listing() for location in dataset.side_files]
            ingredients[f"a file named in the definition of {dataset.name}"] = digest(listings)
        return ingredients

    def _outside_input(self, dataset: Dataset) -> Ingredients:
        label = f"input {dataset.name}"
        if dataset.in_memory:
            held = instantiated(self._catalog, dataset.name)
            if held is None or not held.exists():
                raise Uncacheable(f"{label} holds nothing")
            return self._digests(label, held.load())
        key = {}
        if dataset.cache_key not in (None, ""):
            key = self._digests(f"the cache key of {dataset.name}", dataset.cache_key)
        try:
            if not (listing := dataset.listing()):
                raise Uncacheable("no file of it was found")
        except Uncacheable as error:
            if key:
                return key
            raise Uncacheable(f"{label} has no cache_key, and {error}") from error
        return {label: digest(listing), **key}


def with_upstream_nodes(
    origins: Mapping[str, Origins], surveyed: Mapping[str, Fingerprint]
) -> dict[str, Fingerprint]:
    """Add to each node's own ingredients the fingerprints of the nodes that write its inputs."""
    found: dict[str, Fingerprint] = {}
    for node, sources in origins.items():
        upstream = {producer: found[producer].value or "" for producer, _ in sources.values()}
        uncached = [producer for producer, value in upstream.items() if not value]
        if uncached and not surveyed[node].refusal:
            refusal = f"it follows node {min(uncached)}, which is never cached"
            found[node] = Fingerprint(refusal=refusal)
        else:
            labelled = {digests.UPSTREAM + name: value for name, value in upstream.items()}
            found[node] = surveyed[node].plus(labelled)
    return found


def _reads_what_is_written(reader: Dataset, writer: Dataset) -> bool:
    """Whether the reader loads the writer's files. A transcoded pair may name different ones."""
    if reader.name == writer.name:
        return True
    if reader.location is None or writer.location is None:
        return False
    return PurePosixPath(reader.location.root).is_relative_to(writer.location.root)


def _leaves(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(f"{path}.{key}" if path else str(key), item)
    elif hasattr(type(value), "model_fields") or hasattr(value, "__dataclass_fields__"):
        yield from _leaves(path, dict(getattr(value, "__dict__", {})))
    else:
        yield path, value
