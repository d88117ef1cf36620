from kedro.pipeline import Node, Pipeline

from .nodes import sample_flights, summarise_weather


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                sample_flights,
                ["raw_flights", "params:sample.every"],
                "flight_sample",
                name="sample_flights",
                tags="spark",
            ),
            Node(summarise_weather, "raw_weather", "daily_weather@pandas"),
        ]
    )
