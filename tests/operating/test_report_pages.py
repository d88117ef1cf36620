"""`runs report`, in a real browser and in a real Kedro-Viz."""

import json

import httpx
import pytest

from tests.operating.fused import json_file
from tests.support.browser import seen_in_browser
from tests.support.processes import environment, free_port, started, wait_until

pytestmark = pytest.mark.slow

TEXT = '"></pre></title><img src=x><b>&lt;'
FAILS = f"""
    import time

    def slow(word):
        time.sleep(0.3)
        return word

    def fail(word):
        raise ValueError(word)

    pipeline = Pipeline([
        node(slow, "params:word", "out", name="first"),
        node(slow, "out", {TEXT!r}, name="second", namespace="space"),
        node(fail, {TEXT!r}, "never"),
    ])
"""
# The page allows no script, so this one goes before its policy.
VISIT = """<!doctype html><script>onload = () => { document.title = JSON.stringify({
  text: document.body.innerText,
  injected: document.querySelectorAll("img, b").length,
  loaded: performance.getEntriesByType("resource").length,
  pictured: document.querySelectorAll("svg .node").length,
  bars: [...document.querySelectorAll(".bar")].map((bar) => bar.getBoundingClientRect().left),
}) }</script>"""
# `kedro viz run` would also look up its latest version.
SERVE_VIZ = """
import sys
from kedro_viz.server import run_server

run_server("127.0.0.1", int(sys.argv[1]), project_path=".")
"""


@pytest.fixture
def failed(make_project):
    project = make_project(FAILS, catalog=json_file("out"), parameters={"word": "plain"})
    project.configure(grouping="single")
    project.cli("run-local", "--params", json.dumps({"word": TEXT}), check=False)
    return project


def test_the_page_has_a_timeline_and_the_plan_and_users_text_stays_text(failed, tmp_path):
    page = tmp_path / "report.html"
    page.write_text(VISIT + failed.cli("runs", "report", "--local", "--format", "html").stdout)

    seen = seen_in_browser(page)

    assert (seen["injected"], seen["loaded"], seen["pictured"]) == (0, 0, 3)
    assert seen["bars"][0] < seen["bars"][1] < seen["bars"][2]
    for shown in (f"ValueError: {TEXT}", f"word={TEXT}", f"wrote\t{TEXT}"):
        assert shown in seen["text"]


def test_kedro_viz_shows_the_run_on_its_own_nodes(failed):
    def get(path):
        try:
            return httpx.get(f"http://127.0.0.1:{port}/api/{path}", timeout=60).json()
        except httpx.TransportError:
            return None

    failed.cli("runs", "report", "--local", "--format", "viz")
    port = free_port()

    with started(environment("viz") / "bin/python", "-c", SERVE_VIZ, port, cwd=failed.path):
        drawn = wait_until(lambda: get("main"), "Kedro-Viz", timeout=120)["nodes"]
        status = get("run-status")

    names = {each["id"]: each["name"] for each in drawn}
    shown = {names[key]: each["status"] for key, each in status["nodes"].items()}
    assert shown == {"first": "success", "second": "success", "fail": "failed"}
    assert {names[key] for key in status["datasets"]} == {"out", TEXT}
    assert status["pipeline"]["status"] == "failed"
