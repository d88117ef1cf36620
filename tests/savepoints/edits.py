"""Edits that change a result in a way that a fingerprint could miss.

Each is a module whose nodes, NODES or else the one function `f`, write `out`. EDIT stands for a
number that the edit changes, and HERE for the module's own name. A class `Hooks` is registered.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edit:
    source: str
    inputs: tuple[str, ...] = ()
    files: dict = field(default_factory=dict)
    catalog: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)


def json_file(name):
    return {"type": "json.JSONDataset", "filepath": f"data/HERE/{name}.json"}


def pickled(reference):
    """A pickle of what `reference`, in pickle's own text form, names."""
    entry = {"type": "pickle.PickleDataset", "filepath": "data/HERE/x.pkl"}
    return {"inputs": ("x",), "catalog": {"x": entry}, "files": {"data/HERE/x.pkl": reference}}


OTHER_NODE = """
        def other(): return EDIT
        NODES = [node(f, INPUTS, "out", name="f"), node(other, None, "unused", name="other")]
"""
ASSIGN = {"x": {"type": "MemoryDataset", "copy_mode": "assign"}}

CODE = {
    "a constant in a query": Edit("""
        import pandas as pd
        LIMIT = EDIT
        def f(): return len(pd.DataFrame({"a": range(99)}).query("a > @LIMIT"))
    """),
    "the class of a pickled input": Edit(
        """
        class Model:
            def predict(self): return EDIT
        def f(model): return model.predict()
        """,
        **pickled("ctiny.HERE\nModel\n)R."),
    ),
    "another node's function, in a pickled input": Edit(
        "        def f(function): return function()" + OTHER_NODE,
        **pickled("ctiny.HERE\nother\n."),
    ),
    "another node's function, in a query": Edit(
        """
        import pandas as pd
        def f(): return int(pd.DataFrame({"a": [1]}).eval("a + @other()")[0])"""
        + OTHER_NODE
    ),
    "another node's function, named by a parameter": Edit(
        """
        import pydoc
        def f(name): return pydoc.locate(name)()"""
        + OTHER_NODE,
        inputs=("params:step",),
        parameters={"step": "tiny.HERE.other"},
    ),
    "another node's function, found by getattr": Edit(
        """
        import tiny.HERE
        def f(): return getattr(tiny.HERE, "oth" + "er")()"""
        + OTHER_NODE
    ),
    "another node's function, called on import": Edit("""
        def other(): return EDIT
        class Table: rows = staticmethod(lambda n=other(): n)
        def f(): return Table.rows()
        NODES = [node(f, None, "out", name="f"), node(other, None, "unused", name="other")]
    """),
    "an option that is set on import": Edit("""
        import decimal
        decimal.getcontext().prec = EDIT + 8
        def f(): return str(decimal.Decimal(1) / 3)
    """),
    "a docstring that is a prompt": Edit("""
        def tool(): "Answer in EDIT words."
        def f(): return tool.__doc__
    """),
    "a partial's argument": Edit("""
        from functools import partial
        def f(n): return n
        NODES = [node(partial(f, n=EDIT), None, "out", name="f")]
    """),
    "which of two lambdas a node has": Edit("""
        NODES = [node([lambda: "odd", lambda: "even"][EDIT % 2], None, "out", name="f")]
    """),
    "a module at the project's root": Edit(
        """
        import runpy
        def f(): return runpy.run_path("HERE_rates" + ".py")["RATE"]
        """,
        files={"HERE_rates.py": "RATE = EDIT"},
    ),
    "the data file of a package on the path": Edit(
        "import HERE_common\ndef f(): return HERE_common.rate()",
        files={
            "src/HERE_common/__init__.py": "import pathlib\n"
            "def rate(): return pathlib.Path(__file__).with_name('rate').read_text()",
            "src/HERE_common/rate": "EDIT",
        },
    ),
    "a variable that is read on import": Edit(
        "import os\nRATE = os.environ['HERE_RATE']\ndef f(): return RATE",
        variables={"HERE_RATE": "EDIT"},
    ),
    "a class attribute from a variable": Edit(
        "import os\nclass Options: rate = os.environ['HERE_RATE']\ndef f(): return Options.rate",
        variables={"HERE_RATE": "EDIT"},
    ),
    "a variable that a module reads when a node imports it": Edit(
        "def f():\n  from tiny.HERE_options import RATE\n  return RATE",
        files={"src/tiny/HERE_options.py": "import os\nRATE = os.getenv('HERE_RATE')"},
        variables={"HERE_RATE": "EDIT"},
    ),
    "a docstring that a library reads": Edit("""
        import click
        def tool(): "Answer in EDIT words."
        def f(): return click.command()(tool).help
    """),
}

FILES = {
    "a prompt in Markdown": Edit(
        """
        import pathlib
        def f(): return pathlib.Path(__file__).with_name("HERE.md").read_text()
        """,
        files={"src/tiny/HERE.md": "Answer in EDIT words."},
    ),
    "a file whose path is a parameter": Edit(
        "def f(path): return open(path).read()",
        inputs=("params:path",),
        parameters={"path": "data/HERE/words.txt"},
        files={"data/HERE/words.txt": "EDIT"},
    ),
    "a file that a native library opens": Edit(
        "from pyarrow import csv\ndef f(): return csv.read_csv('data/HERE/t.csv').to_pylist()",
        files={"data/HERE/t.csv": "a\nEDIT\n"},
    ),
    "a file whose path is computed": Edit(
        "def f(): return open('/'.join(['data', 'HERE', 'n'])).read()",
        files={"data/HERE/n": "EDIT"},
    ),
    "a file that is read once, by an earlier node": Edit(
        """
        import functools
        @functools.cache
        def rate(): return open("/".join(["data", "HERE", "n"])).read()
        def early(): return len(rate()) > 0
        def f(): return rate()
        NODES = [node(early, None, "x", name="early"), node(f, None, "out", name="f")]
        """,
        files={"data/HERE/n": "EDIT"},
    ),
    "a new file in a folder that is listed": Edit(
        "import os\ndef f(): return sorted(os.listdir(os.path.join('data', 'HERE')))[-1]",
        files={"data/HERE/part-EDIT": ""},
    ),
    "an optional file that appears": Edit(
        "import os\ndef f(): return [os.path.isfile(f'data/HERE/part-{n}') for n in (1, 2, 3)]",
        files={"data/HERE/part-EDIT": ""},
    ),
    "a file that a pool of threads reads": Edit(
        """
        import pathlib
        from concurrent.futures import ThreadPoolExecutor
        def f():
            path = pathlib.Path("data", "HERE", "nurse_credentials.csv")
            return ThreadPoolExecutor().submit(path.read_text).result()
        """,
        files={"data/HERE/nurse_credentials.csv": "EDIT"},
    ),
    "a file that a script reads": Edit(
        """
        import subprocess
        def f(): return subprocess.check_output("sh HERE.sh", shell=True, text=True)
        """,
        files={"HERE.sh": "cat HERE.txt", "HERE.txt": "EDIT"},
    ),
    "a file beside a dataset's own": Edit(
        """
        from kedro_datasets.json import JSONDataset
        class Scaled(JSONDataset):
            def load(self): return super().load() * int(open(f"{self._filepath}.scale").read())
        def f(x): return x
        """,
        inputs=("x",),
        catalog={"x": json_file("x") | {"type": "tiny.HERE.Scaled"}},
        files={"data/HERE/x.json": "1", "data/HERE/x.json.scale": "EDIT"},
    ),
}

_HOOK = """
        import os
        class Hooks:
            @hook_impl
            def {hook}: os.environ["HERE_SEEN"] = str({value})
        def f(): return os.environ["HERE_SEEN"]
"""

CONFIGURATION = {
    "a parameter that a hook reads": Edit(
        _HOOK.format(hook="after_context_created(self, context)", value="context.params['HERE']"),
        parameters={"seed": "EDIT"},
    ),
    "a parameter that a hook loads from the catalog": Edit(
        _HOOK.format(
            hook="before_pipeline_run(self, catalog)", value="catalog.load('params:HERE')"
        ),
        parameters={"seed": "EDIT"},
    ),
    "a dataset that a hook loads": Edit(
        _HOOK.format(hook="before_pipeline_run(self, catalog)", value="catalog.load('HERE.x')"),
        catalog={"x": json_file("x")},
        files={"data/HERE/x.json": "EDIT"},
    ),
    "a global that a hook reads": Edit(
        _HOOK.format(
            hook="after_context_created(self, context)", value="context.config_loader['globals']"
        ),
        files={"conf/base/globals.yml": "n: EDIT"},
    ),
    "a parameter that a node reads with a loader of its own": Edit(
        """
        from kedro.config import OmegaConfigLoader
        def f(): return OmegaConfigLoader("conf", "base", base_env="base")["parameters"]["HERE"]
        """,
        parameters={"n": "EDIT"},
    ),
    "a column that is named like a secret": Edit(
        "def f(table): return table['pass'].tolist()",
        inputs=("x",),
        catalog={
            "x": {
                "type": "pandas.CSVDataset",
                "filepath": "data/HERE/x.csv",
                "load_args": {"na_values": {"pass": ["EDIT"]}, "dtype": {"pass": "str"}},
            }
        },
        files={"data/HERE/x.csv": "pass\n" + "\n".join(map(str, range(30)))},
    ),
}

STATE = {
    "the reader of a value that an earlier node changed in place": Edit(
        """
        def build(): return []
        def fit(model): return model.append("fit") or 1
        def f(model, _): return [*model, EDIT]
        NODES = [node(build, None, "x"), node(fit, "x", "y"), node(f, ["x", "y"], "out")]
        """,
        catalog=ASSIGN,
    ),
    "a node that begins to change its input in place": Edit(
        """
        def build(): return []
        def a_fit(model): return model.extend([EDIT] * (EDIT > 1)) or 1
        def f(model): return list(model)
        NODES = [
            node(build, None, "x", name="build"),
            node(a_fit, "x", "y", name="a_fit", tags="group.HERE"),
            node(f, "x", "out", name="f", tags="group.HERE"),
        ]
        """,
        catalog=ASSIGN,
    ),
    "the reader of a module variable that an earlier node set": Edit("""
        STATE = {}
        def prepare(): return STATE.update(ready=True) or 1
        def f(_): return [STATE.get("ready"), EDIT]
        NODES = [
            node(prepare, None, "x", tags="group.HERE"),
            node(f, "x", "out", tags="group.HERE"),
        ]
    """),
    "the reader of a module variable that a method set": Edit("""
        class Scaler:
            _fitted = {}
            def fit(self): self._fitted["mean"] = 5
            def apply(self): return self._fitted.get("mean")
        SCALER = Scaler()
        def prepare(): return SCALER.fit() or 1
        def f(_): return [SCALER.apply(), EDIT]
        NODES = [
            node(prepare, None, "x", tags="group.HERE"),
            node(f, "x", "out", tags="group.HERE"),
        ]
    """),
    "the second node to draw from a seeded generator": Edit("""
        import numpy as np
        class Hooks:
            @hook_impl
            def before_pipeline_run(self): np.random.seed(1)
        def first(): return np.random.random()
        def f(_): return [np.random.random(), EDIT]
        NODES = [node(first, None, "x", tags="group.HERE"), node(f, "x", "out", tags="group.HERE")]
    """),
    "the reader of a cached dataset": Edit(
        """
        def write(): return {1: (2, 3)}
        def f(x): return [repr(x), EDIT]
        NODES = [node(write, None, "x"), node(f, "x", "out")]
        """,
        catalog={"x": {"type": "CachedDataset", "dataset": json_file("x")}},
    ),
}

EDITS = CODE | FILES | CONFIGURATION | STATE
