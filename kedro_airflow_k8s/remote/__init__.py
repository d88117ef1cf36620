"""Uploads, and Airflow's REST API: deployments, runs and queues."""
