import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

FEATURES = ["hour", "distance", "rain", "visibility", "holiday"]


def split(table: pd.DataFrame, holidays: pd.DataFrame, options: dict) -> list[pd.DataFrame]:
    # Spark promises no order of rows, and the split must not depend on one.
    table = table.merge(holidays, how="left", on=["month", "day"]).sort_values("flight_id")
    table["holiday"] = table["holiday"].notna().astype(int)
    return train_test_split(table, test_size=options["test_size"], random_state=options["seed"])


def train(rows: pd.DataFrame, options: dict) -> Pipeline:
    model = make_pipeline(StandardScaler(), LogisticRegression(C=1 / options["regularisation"]))
    return model.fit(rows[FEATURES], rows["late"])


def evaluate(model: Pipeline, rows: pd.DataFrame) -> dict[str, float]:
    chance = model.predict_proba(rows[FEATURES])[:, 1]
    return {"test_flights": len(rows), "roc_auc": round(roc_auc_score(rows["late"], chance), 6)}
