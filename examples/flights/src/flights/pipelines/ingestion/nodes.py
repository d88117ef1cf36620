import pandas as pd

COLUMNS = ["month", "day", "hour", "carrier", "origin", "distance", "arr_delay"]


def sample_flights(flights: pd.DataFrame, every: int) -> pd.DataFrame:
    """Only the catalog shows that this node needs Spark: its output is a SparkDatasetV2."""
    return flights[COLUMNS].iloc[::every].reset_index(names="flight_id")


def summarise_weather(weather: pd.DataFrame) -> pd.DataFrame:
    days = weather.groupby(["origin", "month", "day"], as_index=False)
    return days.agg(rain=("precip", "sum"), visibility=("visib", "min"))
