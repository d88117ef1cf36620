from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
from kedro.io import AbstractDataset, DatasetError


class PackagedTable(AbstractDataset[None, pd.DataFrame]):
    """One table of the nycflights13 package."""

    def __init__(self, table: str, metadata: dict | None = None) -> None:
        self._table = table
        self.metadata = metadata

    def load(self) -> pd.DataFrame:
        # Importing the package would read all five tables, and needs the retired pkg_resources.
        folder = Path(str(distribution("nycflights13").locate_file("nycflights13/data")))
        (file,) = folder.glob(f"{self._table}.csv*")
        return pd.read_csv(file)

    def save(self, data: None) -> None:
        raise DatasetError(f"The table '{self._table}' is read-only.")

    def _describe(self) -> dict[str, str]:
        return {"table": self._table}
