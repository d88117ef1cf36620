"""Lets a project's hooks run in the check without starting the JVM that they may ask for."""

import importlib.util
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock


class SparkSession:
    """Accepts whatever a hook does to the session that it has built."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass


@contextmanager
def without_spark() -> Iterator[None]:
    with ExitStack() as patches:
        if importlib.util.find_spec("pyspark"):
            session = SparkSession()
            for target in ("sql.SparkSession.Builder.getOrCreate", "SparkContext.getOrCreate"):
                patches.enter_context(mock.patch(f"pyspark.{target}", session))
        yield
