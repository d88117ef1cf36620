"""Run by test_handoffs.py under each Spark: sends values through hand-offs, and says how it went.

One JVM serves every check. These environments have no pytest.
"""

import datetime
import decimal
import json
import sys
import tempfile
import traceback

import pandas as pd
from pyspark.ml import Pipeline, PipelineModel, Transformer
from pyspark.ml.feature import StringIndexer
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from kedro_airflow_k8s.runtime import spark_frames
from kedro_airflow_k8s.runtime.handoffs import read_value, write_value
from kedro_airflow_k8s.runtime.spark_values import for_spark

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.ansi.enabled": "false",
}


def written(value):
    folder = tempfile.mkdtemp(prefix="a run ", dir=sys.argv[1])
    write_value(folder, value)
    return folder


def crossed(value):
    return read_value(written(value))


def assert_same(frame):
    back = crossed(frame)
    assert back.dtypes == frame.dtypes
    assert back.collect() == frame.collect()


def growing(spark):
    """Later partitions make larger files, which Spark would read first."""
    return spark.range(0, 300, 1, 3).withColumn("text", f.expr("repeat(sha1(string(id)), id)"))


def a_frame_keeps_its_row_order_and_its_seeded_split(spark):
    frame = growing(spark)
    back = crossed(frame)
    assert back.collect() == frame.collect()
    splits = [each.randomSplit([1.0, 1.0], seed=1)[0].collect() for each in (frame, back)]
    assert splits[0] == splits[1]


def a_sorted_frame_of_many_files_stays_sorted(spark):
    usual, spark_frames._SEPARATE_FILES = spark_frames._SEPARATE_FILES, 1
    try:
        assert_same(growing(spark).orderBy("id"))
    finally:
        spark_frames._SEPARATE_FILES = usual


def repeated_and_odd_column_names_survive(spark):
    assert_same(spark.range(2).select("id", (f.col("id") + 1).alias("id"), f.lit(1).alias("a.b c")))


def columns_of_bare_nulls_keep_their_type(spark):
    nulls = ["null", "array()", "array(null)", "map()", "map(1, null)", "struct(null as a, 1 as b)"]
    assert_same(spark.range(1).selectExpr(*nulls))


def frames_without_rows_or_columns_cross(spark):
    assert_same(spark.range(3).where("id < 0"))
    assert crossed(spark.range(3).select()).count() == 3


def types_and_column_metadata_survive(spark):
    values = [datetime.datetime(2024, 1, 2, 3, 4, 5, 6), decimal.Decimal("1.50"), 0.1, "é"]
    frame = spark.range(1).select(*map(f.lit, values), f.col("id").alias("m", metadata={"k": 1}))
    assert_same(frame)
    assert crossed(frame).schema["m"].metadata == {"k": 1}


def frames_inside_containers_cross(spark):
    frame = spark.range(2)
    back = crossed({"train": [frame], "again": frame, "size": 2})
    assert (back["train"][0].collect(), back["size"]) == (frame.collect(), 2)
    assert back["again"] is back["train"][0]


def pandas_on_spark_keeps_its_index_and_categories(spark):
    import pyspark.pandas as ps

    plain = pd.DataFrame({"kind": pd.Categorical(["b", "a"]), 7: [1.5, 2.5]}, index=[5, 3])
    frame = ps.from_pandas(plain.rename_axis("row"))
    back, series = crossed((frame, frame[7] * 2))
    pd.testing.assert_frame_equal(back.to_pandas(), frame.to_pandas())
    pd.testing.assert_series_equal(series.to_pandas(), (frame[7] * 2).to_pandas())


class Doubler(Transformer):
    def _transform(self, frame):
        return frame.withColumn("doubled", f.col("index") * 2)


def fitted_models_cross_also_with_a_stage_in_plain_python(spark):
    frame = spark.range(0, 3, 1, 1)
    model = Pipeline(stages=[StringIndexer(inputCol="id", outputCol="index")]).fit(frame)
    for each in (model, PipelineModel([*model.stages, Doubler()])):
        assert crossed(each).transform(frame).collect() == each.transform(frame).collect()


def s3_is_spelled_as_the_cluster_understands_it(spark):
    assert for_spark("s3://bucket/a", spark) == "s3a://bucket/a"
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.s3.impl", "com.amazon.EmrFileSystem")
    assert for_spark("s3://bucket/a", spark) == "s3://bucket/a"
    assert for_spark("gcs://bucket/a", spark) == "gs://bucket/a"


def a_frame_read_before_the_hook_built_a_session_gets_its_sql_settings(spark):
    folder = written(spark.range(1).selectExpr("timestamp_seconds(id) as moment"))
    spark.stop()
    frame = read_value(folder)
    SparkSession.builder.config("spark.sql.session.timeZone", "Asia/Tokyo").getOrCreate()
    assert frame.selectExpr("hour(moment)").first()[0] == 9


if __name__ == "__main__":
    session = SparkSession.builder.master("local[1]").config(map=SETTINGS).getOrCreate()
    outcomes = {"version": session.version}
    for name in sys.argv[2:]:
        try:
            outcomes[name] = globals()[name](session)
        except Exception:
            outcomes[name] = traceback.format_exc()[-4000:]
    print(json.dumps(outcomes))
