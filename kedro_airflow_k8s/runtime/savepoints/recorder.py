"""Saves what each node of a task produced, once it is sure of what the node was given."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from fsspec.core import url_to_fs
from kedro.io import MemoryDataset

from kedro_airflow_k8s.kedro_api.catalog import save_version
from kedro_airflow_k8s.kedro_api.memory import held_value
from kedro_airflow_k8s.runtime.handoff_dataset import HandoffDataset
from kedro_airflow_k8s.runtime.handoffs import read_value, value_files, write_value
from kedro_airflow_k8s.runtime.savepoints.claims import Claim
from kedro_airflow_k8s.runtime.savepoints.datasets import Dataset
from kedro_airflow_k8s.runtime.savepoints.digests import Unknowable
from kedro_airflow_k8s.runtime.savepoints.ledger import Order, Receipt
from kedro_airflow_k8s.runtime.savepoints.locations import checksum, stamp
from kedro_airflow_k8s.runtime.savepoints.records import Output, Savepoint, Unusable
from kedro_airflow_k8s.runtime.savepoints.site import Site
from kedro_airflow_k8s.runtime.savepoints.store import new_id

Openers = dict[str, Callable[[], IO[bytes]]]


class Recorder:
    """A savepoint that cannot be made costs a later run some time, and never fails this one."""

    def __init__(self, site: Site, orders: Mapping[str, Order]) -> None:
        self._site = site
        self._orders = orders
        self._ready: set[str] = set()
        self._claims: dict[str, Claim] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._read_here = {name for order in orders.values() for name in order.origins}

    def begin(self, pipeline: Any) -> None:
        """Call before any node runs, and before the runtime alters the catalog."""
        for node in pipeline.nodes:
            self._site.ledger.withdraw_receipt(node.name)
            cached = self._orders[node.name].fingerprint is not None
            with _or_say_why(node.name, quiet=not cached):
                outputs = [self._site.fingerprinter.dataset(name) for name in node.outputs]
                self._claims[node.name] = self._site.claim(node.name, outputs)
                if cached:
                    self._check_ingredients(node)
                    self._note_stamps(outputs)
                    self._ready.add(node.name)

    def node_done(self, node: Any) -> None:
        """Call once its outputs are saved, and before any is released or read."""
        with _or_say_why(node.name, quiet=node.name not in self._ready):
            claim = self._claims.pop(node.name)
            try:
                savepoint = self._save(node, claim) if node.name in self._ready else None
            finally:
                alone = claim.release()
            if not (savepoint and alone):
                raise Unusable("another run wrote the same files meanwhile")
            self._site.ledger.write_receipt(node.name, Receipt(savepoint.id, savepoint.outputs))

    def close(self) -> None:
        """The nodes that failed or never began may have written part of their outputs."""
        while self._claims:
            node, claim = self._claims.popitem()
            with _or_say_why(node, quiet=True):
                claim.release()

    def _save(self, node: Any, claim: Claim) -> Savepoint | None:
        order, openers = self._orders[node.name], Openers()
        dataset = self._site.fingerprinter.dataset
        # Files first: the longer they wait, the likelier it is that something else writes them.
        files = {n: self._files(dataset(n), openers) for n in node.outputs if dataset(n).location}
        basis = self._basis(order)
        values = {name: self._value(name, openers) for name in node.outputs if name not in files}
        # Spark reads a frame's inputs only as the frame is written, so they are checked last.
        self._site.fingerprinter.reread_catalog()
        self._check_ingredients(node)
        self._check_upstream_files(order)
        if not claim.holds():
            return None
        assert order.fingerprint
        savepoint = Savepoint(
            new_id(order.fingerprint),
            self._site.package,
            node.name,
            order.fingerprint,
            order.ingredients,
            basis,
            files | values,
        )
        self._site.store.write(savepoint, openers)
        return savepoint

    def _check_ingredients(self, node: Any) -> None:
        """The check took the fingerprint earlier, in another process, and perhaps another image."""
        order, fingerprinter = self._orders[node.name], self._site.fingerprinter
        seen = fingerprinter.own_ingredients(node, order.origins)
        if self._site.payload.task.remote:
            # Another machine's Python compiles the same source to other bytecode.
            seen = {k: v for k, v in seen.items() if k.startswith(("parameter ", "input "))}
        else:
            seen |= fingerprinter.packages
        for label in sorted(seen, key=lambda label: label not in order.ingredients):
            if seen[label] != order.ingredients.get(label):
                raise Unusable(f"{label} is not as it was when the run began")

    def _basis(self, order: Order) -> dict[str, str]:
        return {
            producer: self._receipt(producer).savepoint for producer, _ in order.origins.values()
        }

    def _receipt(self, node: str) -> Receipt:
        if receipt := self._site.ledger.receipt(node):
            return receipt
        raise Unusable(f"upstream node {node} has none")

    def _check_upstream_files(self, order: Order) -> None:
        for producer, name in order.origins.values():
            dataset = self._site.fingerprinter.dataset(name)
            # Readers are pinned to the version that this run wrote, which nothing alters.
            if dataset.in_memory or dataset.versioned:
                continue
            if dataset.listing() != self._receipt(producer).outputs[name].files:
                raise Unusable(f"{name} is not as node {producer} left it")

    def _note_stamps(self, outputs: list[Dataset]) -> None:
        for dataset in outputs:
            if dataset.location and self._site.is_restorable(dataset) and not dataset.versioned:
                self._stamps |= {file: stamp(file) for _, file in dataset.location.local_files()}

    def _files(self, dataset: Dataset, openers: Openers) -> Output:
        assert dataset.location
        version = save_version(self._site.catalog, dataset.name) if dataset.versioned else None
        location = dataset.location.at(version)
        if not (files := location.listing()):
            raise Unusable(f"no file of output {dataset.name} was found")
        if not self._site.is_restorable(dataset):
            return Output(files, version=version)
        paths = dict(location.local_files())
        openers |= {files[part]: partial(_open, path) for part, path in paths.items()}
        leftovers = [part for part, path in paths.items() if self._stamps.get(path) == stamp(path)]
        return Output(files, copied=True, version=version, leftovers=sorted(leftovers))

    def _value(self, name: str, openers: Openers) -> Output:
        folder, dataset = self._site.run_store.value_folder(name), self._site.catalog[name]
        if not isinstance(dataset, HandoffDataset):
            try:
                value = held_value(dataset) if type(dataset) is MemoryDataset else dataset.load()
                # A Spark frame is read back, or each reader would compute it once more.
                if write_value(folder, value) and name in self._read_here:
                    dataset.save(read_value(folder))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                print(f"No savepoint for the value of {name}: {cause}", flush=True)
                return Output({})
        filesystem, path = url_to_fs(folder)
        files = {}
        for part in value_files(folder):
            opener = partial(filesystem.open, f"{path}/{part}", "rb")
            with opener() as stream:
                files[part] = checksum(stream)
            openers[files[part]] = opener
        return Output(files, copied=True)


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


@contextmanager
def _or_say_why(node: str, quiet: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        known = isinstance(error, Unusable | Unknowable)
        cause = str(error) if known else f"saving failed ({type(error).__name__}: {error})"
        if not quiet:
            print(f"No savepoint for node {node}: {cause}", flush=True)
