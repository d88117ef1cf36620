"""A change to a variable of the project's modules is noticed, so that a retry repeats its node."""

import sys
from types import ModuleType

import pytest

from kedro_airflow_k8s.runtime.module_state import changed_variable, module_state

IMPORTS = "import itertools, logging, random, threading, types, numpy, pandas, kedro.pipeline as kp"


@pytest.fixture
def load(monkeypatch):
    def module(name, source):
        monkeypatch.setitem(sys.modules, name, made := ModuleType(name))
        exec(f"{IMPORTS}\n{source}", vars(made))
        return vars(made)

    return module


@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("V = numpy.random.default_rng(0)", "V.random()"),
        ("V = [random.Random(0)]", "V[0].random()"),
        ("V = types.SimpleNamespace(rate=1)", "V.rate = 7"),
        ("V = numpy.zeros(1 << 20)", "V.fill(7)"),
        ("V = dict.fromkeys(range(300), 0)", "V[250] = 7"),
        ("V = {'lock': threading.Lock(), 'calls': 0}", "V['calls'] += 1"),
        ("V = (lambda seen: lambda: seen.append(1))([])", "V()"),
        ("def V(seen=[]): seen.append(1)", "V()"),
        ("class V: pass\nV.own = V", "V.rate = 7"),
        ("V = None", "V = threading.Lock()"),
        ("", "V = 1"),
    ],
)
def test_a_change_is_noticed(load, source, change):
    names, before = load("shop.nodes", source), module_state("shop")
    assert changed_variable(before, "shop") is None

    exec(change, names)

    assert changed_variable(before, "shop") == "shop.nodes.V"


def test_use_is_no_change(load):
    source = "P = {'a': kp.Pipeline([kp.node(len, 'x', 'y')])}; L = logging.getLogger('shop')"
    names = load("shop.nodes", f"{source}; F = pandas.DataFrame({{'a': [1, 2]}}); T = {{'a', 'b'}}")
    before = module_state("shop")

    exec("P['a'].nodes[0].inputs; L.debug('x'); F['a'].sum(); kept = None; del kept", names)
    load("shop.helpers", "def double(x): return 2 * x")

    assert changed_variable(before, "shop") is None


def test_a_module_that_a_node_imports_may_hold_state(load):
    before = module_state("shop")

    load("shop.state", "SEEN = {}")

    assert changed_variable(before, "shop") == "shop.state.SEEN"
