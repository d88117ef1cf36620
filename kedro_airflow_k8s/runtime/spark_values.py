"""Writes and reads Spark frames and models, which cannot be pickled, in Spark's own formats."""

import importlib
import json
from functools import cache
from typing import Any


def is_spark_value(value: Any) -> bool:
    return _kind(value.__class__) is not None


@cache
def _kind(cls: type) -> str | None:
    names = {f"{base.__module__}.{base.__name__}" for base in getattr(cls, "__mro__", ())}
    if "pyspark.pandas.frame.DataFrame" in names:
        return "pandas-on-spark"
    if names & {"pyspark.sql.dataframe.DataFrame", "pyspark.sql.connect.dataframe.DataFrame"}:
        return "frame"
    return "model" if "pyspark.ml.util.MLWritable" in names else None


def write(value: Any, url: str) -> dict[str, Any]:
    """Returns what `read` needs to know."""
    kind = _kind(type(value))
    if kind == "model":
        value.write().overwrite().save(_for_spark(url))
        return {"kind": kind, "module": type(value).__module__, "class": type(value).__name__}
    about: dict[str, Any] = {"kind": kind}
    if kind == "pandas-on-spark":
        index = [f"__index_{level}__" for level in range(value.index.nlevels)]
        about |= {"index": index, "names": list(value.index.names), "labels": value.columns}
        value = value.to_spark(index_col=index)
    # Parquet refuses repeated column names, which joins leave behind, and columns of only nulls.
    from pyspark.sql.functions import col

    plain = value.toDF(*(f"c{i}" for i in range(len(value.columns))))
    voids = [field.name for field in plain.schema if field.dataType.typeName() == "void"]
    plain = plain.withColumns({name: col(name).cast("boolean") for name in voids})
    plain.write.mode("overwrite").parquet(_for_spark(url))
    return about | {"schema": value.schema.json()}


def read(about: dict[str, Any], url: str) -> Any:
    from pyspark.sql import SparkSession
    from pyspark.sql.functions import col, lit

    spark = SparkSession.builder.getOrCreate()
    if about["kind"] == "model":
        model_class = getattr(importlib.import_module(about["module"]), about["class"])
        return model_class.load(_for_spark(url))
    columns = [
        (lit(None) if field["type"] == "void" else col(f"c{i}")).alias(
            field["name"], metadata=field["metadata"]
        )
        for i, field in enumerate(json.loads(about["schema"])["fields"])
    ]
    frame = spark.read.parquet(_for_spark(url)).select(columns)
    if about["kind"] == "pandas-on-spark":
        frame = frame.pandas_api(index_col=about["index"])
        frame.index.names, frame.columns = about["names"], about["labels"]
    return frame


def _for_spark(url: str) -> str:
    return f"file://{url}" if url.startswith("/") else url
