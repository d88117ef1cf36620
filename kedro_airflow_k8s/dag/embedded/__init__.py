"""Code that compiled DAGs carry. It is copied as text, and never imported by this package.

These modules may import Airflow, its providers, and each other by `from ... import name`. In the
DAG they share one namespace, so their top-level names must differ.
"""
