"""A tuning file that an earlier release wrote, this one reads."""

from pathlib import Path

from kedro_airflow_k8s.config.files import ConfSource
from kedro_airflow_k8s.config.tuning import read_tuning
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord

V2 = Path(__file__).with_name("v2")


def test_a_tuning_file_is_read():
    tuning = read_tuning(ConfSource(str(V2 / "tuning"), "conf"))

    assert tuning.nodes == {
        ("count", ("frame",), ("total",)): (("frame",), (12.0, 900, 40, 0, True), "prod"),
        ("report", ("total",), ()): ((), (0.02, 180, 2, 0, False), ""),
        ("train", ("total",), ("model",)): (None, (None, 0, 0, 4096, False), ""),
    }
    assert tuning.start_up == {"default": (9.5, False), "pyspark": (21.0, True)}


def test_a_record_that_does_not_mention_spark_values_is_no_evidence_that_there_were_none():
    (log,) = (V2 / "resumed/dag/records/run").iterdir()

    record = RunRecord.of(events_in(log.read_text().splitlines()))

    assert (record.nodes["first"].state, record.nodes["first"].spark_values) == ("succeeded", None)
