"""Real projects, Airflow installations and clusters for the tests to use."""
