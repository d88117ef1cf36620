# A dataset that is not listed here, such as the train and test splits, is in memory.

"raw_{table}":
  type: flights.datasets.PackagedTable
  table: "{table}"
  # Savepoints cannot look inside this dataset. Its rows change only with the installed
  # package, whose version is part of every fingerprint, so a constant key will do.
  metadata: {kedro-airflow-k8s: {cache_key: packaged}}

holidays:
  type: pandas.CSVDataset
  filepath: data/01_raw/holidays.csv

flight_sample:
  type: spark.SparkDatasetV2
  filepath: data/02_intermediate/flight_sample
  save_args: {mode: overwrite}

daily_weather@pandas:
  type: pandas.ParquetDataset
  filepath: data/02_intermediate/daily_weather.parquet

daily_weather@spark:
  type: spark.SparkDatasetV2
  filepath: data/02_intermediate/daily_weather.parquet

carrier_delays@spark:
  type: spark.SparkDatasetV2
  filepath: data/04_feature/carrier_delays
  save_args: {mode: overwrite}

carrier_delays@pandas:
  type: pandas.ParquetDataset
  filepath: data/04_feature/carrier_delays

model_input@spark:
  type: spark.SparkDatasetV2
  filepath: data/05_model_input/model_input
  save_args: {mode: overwrite}

model_input@pandas:
  type: pandas.ParquetDataset
  filepath: data/05_model_input/model_input

modelling.classifier:
  type: pickle.PickleDataset
  filepath: data/06_models/classifier.pickle
  versioned: true

metrics:
  type: json.JSONDataset
  filepath: data/08_reporting/metrics.json

"{name}_report":
  type: pandas.CSVDataset
  filepath: data/08_reporting/{name}.csv
