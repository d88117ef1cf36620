"""`plan --format html`, in a real browser."""

import json

import pytest

from kedro_airflow_k8s.views.formats import FORMATS
from tests.support.browser import seen_in_browser

pytestmark = pytest.mark.slow

# Appended to the page, this uses it as a person would, and leaves what it saw in the title.
VISIT = """<script>{
const panel = () => document.querySelector("aside").innerText;
const inView = (element) => {
  const box = element.getBoundingClientRect(), view = document.querySelector("main");
  return box.left >= 0 && box.top >= 0
    && box.right <= view.clientWidth && box.bottom <= view.clientHeight;
};
const all = [...document.querySelectorAll(".node")], last = all.at(-1);
const seen = { nodes: all.length, fits: all.every(inView), before: panel() };
const box = last.getBoundingClientRect();
document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)
  .dispatchEvent(new MouseEvent("click", { bubbles: true }));
seen.clicked = panel();
const search = document.querySelector("input");
search.value = WANTED;
search.dispatchEvent(new Event("input"));
const chosen = document.querySelector(".node.chosen");
seen.found = panel();
seen.readable = inView(chosen) && chosen.getBoundingClientRect().height >= 20;
seen.spills = [...document.querySelectorAll(".node text, .dataset text, .task text")].filter(
  (text) => text.getBBox().width > text.parentNode.querySelector("rect").getBBox().width).length;
seen.loaded = performance.getEntriesByType("resource").length;
seen.injected = document.querySelectorAll("img, b").length;
document.title = JSON.stringify(seen);
}</script>"""


@pytest.fixture
def visit(tmp_path):
    def open_page(plan, search):
        page = tmp_path / "plan.html"
        page.write_text(FORMATS["html"](*plan) + VISIT.replace("WANTED", json.dumps(search)))
        return seen_in_browser(page)

    return open_page


def test_a_page_of_300_nodes_finds_one_and_says_why_it_is_there(large, visit):
    plan, run_config = large()

    seen = visit((plan, run_config), search="region_9.step_17")

    assert (seen["nodes"], seen["fits"], seen["readable"]) == (300, True, True)
    assert (seen["spills"], seen["loaded"]) == (0, 0)
    assert "Choose a node" in seen["before"]
    assert f"Runs in the task {plan.tasks[-1].id}." in seen["clicked"]
    assert "Its tag resources.training picks its resource profile." in seen["found"]


def test_users_text_stays_text_in_the_browser(planned, visit):
    text = '"></script></title><img><b>&lt;'
    steps = [(f"step{i}", [f"{text}{i}"] if i else [], f"{text}{i + 1}") for i in range(11)]
    plan = planned(*steps, ("odd", [f"{text}11"], "out", {"namespace": text}), pipeline=text)

    seen = visit(plan, search="odd")

    assert (seen["nodes"], seen["injected"], seen["spills"]) == (12, 0, 0)
    assert f"Pipeline {text}: 12 nodes" in seen["before"]
    assert f"{text}.odd" in seen["found"] and f"{text}11" in seen["found"]
