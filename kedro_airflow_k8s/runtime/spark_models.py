"""Stores Spark ML's models, estimators and pipelines in Spark's own format.

A model whose state Spark's writer would lose is pickled, and the models inside it are stored here.
"""

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.ml.param import Params


def is_saved_whole(model: "Params") -> bool:
    from pyspark.ml.util import DefaultParamsWritable, MLWritable

    # This writer keeps only the Params of a class in Python, and none of its other state.
    if not isinstance(model, MLWritable) or type(model).write is DefaultParamsWritable.write:
        return False
    return all(is_saved_whole(part) and not _added_attributes(part) for part in _parts(model))


def state_of(model: "Params") -> str:
    return repr([each.extractParamMap() for each in (model, *_parts(model))])


def write_model(model: "Params", url: str) -> dict[str, object]:
    """Write the model, and return the description that `read_model` needs."""
    model.write().save(url)
    kind = type(model)
    return {"module": kind.__module__, "class": kind.__name__, "added": _added_attributes(model)}


def read_model(description: dict[str, Any], url: str) -> object:
    module = importlib.import_module(description["module"])
    model = getattr(module, description["class"]).load(url)
    for name, value in description.get("added", {}).items():
        vars(model).setdefault(name, value)
    return model


def _parts(model: "Params") -> Iterator["Params"]:
    """The stages, estimators and models inside it."""
    for value in (*vars(model).values(), *getattr(model, "_paramMap", {}).values()):
        yield from _models_in(value)


def _models_in(value: object) -> list["Params"]:
    from pyspark.ml.param import Params

    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, Params)]


def _added_attributes(model: "Params") -> dict[str, object]:
    """Those that the project has set on one of PySpark's own objects."""
    return {
        name: value
        for name, value in vars(model).items()
        if type(model).__module__.startswith("pyspark.") and not hasattr(type(model), name)
        if not (name.startswith("_") or name in ("uid", "subModels") or _models_in(value))
    }
