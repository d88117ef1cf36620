"""Which resolvers vary is told from their code, as they are defined in a real module."""

import importlib
import sys

import pytest

from kedro_airflow_k8s.kedro_api.varying import variation_of

HEAD = """
import datetime as dt, functools, os, random, secrets, time, uuid
from datetime import date, datetime
from pathlib import Path
from numpy.random import default_rng, randint
import numpy as np, pandas as pd

START = datetime.now()
STAMP = START.strftime("%H%M")
EPOCH = date(2020, 1, 1)
KEY = os.environ.get("KEY")

@functools.cache
def once(): return uuid.uuid4()

def local_import():
    from datetime import datetime
    return datetime.utcnow()

def closing_over(value): return lambda: value

class Clock:
    def __call__(self): return self.read()
    def read(self): return time.time()
    def unused(self): return os.environ

class Run: started = datetime.now().isoformat()
class Context:
    def __init__(self): self.id = uuid.uuid4().hex
CONTEXT = Context()
def keyword(*, clock=time.time): return clock()
def drawn_once():
    value = uuid.uuid4().hex
    return lambda: value

def from_config(_root_): return f"{_root_.token}-{time.time()}"
"""
RESOLVERS = {
    "steady": [
        "lambda a, b: a + b",
        "lambda text: date.fromisoformat(text).strftime('%Y')",
        "lambda: EPOCH",
        "lambda: KEY",
        "os.getenv",
        "lambda name: getattr(np, name)",
        "lambda seconds: time.sleep(seconds)",
    ],
    "varying": [
        *("datetime.now", "date.today", "time.time", "uuid.uuid4", "random.random"),
        *("secrets.token_hex", "once", "local_import", "Clock()", "Clock().read"),
        "lambda days=1, form='%F': (dt.date.today() - dt.timedelta(days)).strftime(form)",
        "lambda: time.strftime('%F')",
        "lambda: pd.Timestamp('now')",
        "lambda: int(np.random.randint(9))",
        "lambda: STAMP",
        *("lambda: Run.started", "lambda: CONTEXT.id", "keyword"),
        *("lambda: default_rng().integers(9)", "lambda: randint(9)"),
        "lambda: os.path.join('reports', str(date.today()))",
        "lambda: random.choice('ab')",
    ],
    "varying and private": [
        "lambda: f'{KEY}{time.time()}'",
        "lambda: open('token').read() + str(uuid.uuid4())",
        "lambda: Path('token').read_text() if time.time() else None",
        "closing_over(datetime.now())",
        "from_config",
        "drawn_once()",
        "lambda: os.getenv('KEY') + str(date.today())",
    ],
}


@pytest.mark.parametrize(
    ("code", "expected"), [(code, kind) for kind, codes in RESOLVERS.items() for code in codes]
)
def test_a_resolver_is_classified(tmp_path, monkeypatch, code, expected):
    name = f"resolvers_{len(sys.modules)}"
    (tmp_path / f"{name}.py").write_text(f"{HEAD}\nRESOLVER = {code}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert variation_of(importlib.import_module(name).RESOLVER) == expected
