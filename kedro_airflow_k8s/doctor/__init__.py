"""Checks of what compiling cannot see: Airflow, the cluster and the image."""
