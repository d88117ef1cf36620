import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as f


def drop_cancelled(flights: DataFrame) -> DataFrame:
    return flights.dropna(subset="arr_delay")


def label_late(flights: DataFrame, late_after_minutes: int) -> DataFrame:
    return flights.withColumn("late", (f.col("arr_delay") > late_after_minutes).cast("int"))


def count_delays(flights: DataFrame) -> DataFrame:
    return flights.groupBy("carrier").agg(
        f.count("*").alias("flights"), f.sum("late").alias("late")
    )


def rank_carriers(delays: pd.DataFrame, airlines: pd.DataFrame) -> pd.DataFrame:
    ranked = airlines.merge(delays, on="carrier")
    ranked["late_share"] = (ranked["late"] / ranked["flights"]).round(4)
    return ranked.sort_values(["late_share", "carrier"])


def choose_carriers(ranked: pd.DataFrame, min_flights: int) -> list[str]:
    return sorted(ranked.loc[ranked["flights"] >= min_flights, "carrier"])


def keep_carriers(flights: DataFrame, carriers: list[str]) -> DataFrame:
    return flights.where(f.col("carrier").isin(carriers))


def join_weather(flights: DataFrame, weather: DataFrame) -> DataFrame:
    return flights.join(weather, ["origin", "month", "day"])
