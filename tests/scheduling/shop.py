"""A project whose pipelines keep dated and undated files in S3, and what tests ask of its DAGs."""

from kedro_airflow_k8s.views.deployed import read_deployed

NODES = """
    import time

    import fsspec

    def sales_of(day):
        return f"sales of {day}"

    def count(sales, day):
        if fsspec.filesystem("s3").exists(f"bucket/lake/broken/{day}"):
            raise ValueError(f"cannot count {day}")
        return f"counted {sales}"

    def report_on(sales):
        while fsspec.filesystem("s3", use_listings_cache=False).exists("bucket/lake/hold"):
            time.sleep(0.5)
        return f"report on {sales}"

    pipelines = {
        "daily": Pipeline([node(sales_of, "params:day", "features", name="sell")]),
        "report": Pipeline([node(report_on, "features", "summary", name="report")]),
        "mixing": Pipeline([
            node(sales_of, "params:day", "scratch", name="stage"),
            node(count, ["scratch", "params:day"], "total", name="count"),
        ]),
        "prices": Pipeline([node(report_on, "prices", "price_list", name="list")]),
    }
    pipelines["__default__"] = pipelines["daily"]
"""


def text_at(path, **more):
    url = path if ":" in path[:8] or path.startswith("data/") else f"s3://bucket/lake/{path}"
    return {"type": "text.TextDataset", "filepath": url, **more}


CATALOG = {
    **{name: text_at(name + "/${runtime_params:day}") for name in ("features", "summary", "total")},
    **{name: text_at(name) for name in ("scratch", "prices", "price_list")},
}
CONFIG = {
    "run_config": {
        "run_name": "shop-{env}-{pipeline}",
        "assets": "environment",
        "macro_params": {"day": "ds"},
        "grouping": "none",
        # The schedule is over, so it starts no run by itself.
        "end_date": "2024-12-31",
    },
    "pipelines": {"report": {"schedule_on_assets": ["features"], "end_date": None}},
}


def compiled(commands, project, *shared):
    """The Workflow of the DAG that `compile` writes."""
    written = commands(project, *shared, "compile").output.split("Wrote ")[1].splitlines()[0]
    return read_deployed(project.read(written)).workflow
