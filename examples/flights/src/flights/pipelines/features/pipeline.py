from kedro.pipeline import Node, Pipeline

from . import nodes


def create_pipeline() -> Pipeline:
    # Two pandas nodes lie between `count_delays` and `keep_carriers`, so the Spark nodes become
    # two tasks, and the in-memory frame `labelled` passes from one to the other.
    spark = [
        Node(nodes.drop_cancelled, "flight_sample", "flown"),
        Node(nodes.label_late, ["flown", "params:late_after_minutes"], "labelled", name="label"),
        Node(nodes.count_delays, "labelled", "carrier_delays@spark", name="count_delays"),
        Node(nodes.keep_carriers, ["labelled", "carriers"], "kept", name="keep_carriers"),
        Node(
            nodes.join_weather,
            ["kept", "daily_weather@spark"],
            "model_input@spark",
            name="join_weather",
        ),
    ]
    pandas = [
        Node(
            nodes.rank_carriers,
            ["carrier_delays@pandas", "raw_airlines"],
            "carriers_report",
            name="rank_carriers",
        ),
        Node(
            nodes.choose_carriers,
            ["carriers_report", "params:carriers.min_flights"],
            "carriers",
            name="choose_carriers",
        ),
    ]
    return Pipeline(spark, tags="spark") + Pipeline(pandas)
