"""Real Kedro projects on disk, and the commands that a user runs in them."""

import json
import shutil
import sys
import textwrap
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import yaml

from tests.support.kedro_lines import adapt_example
from tests.support.processes import ROOT, Result, run

EXAMPLE = ROOT / "examples" / "flights"
CONFIG = "conf/base/airflow-k8s.yaml"

_DEFAULTS = {"run_config": {"image": "tiny:1", "namespace": "default", "experiment_name": "tiny"}}
_PYPROJECT = f"""
    [tool.kedro]
    package_name = "tiny"
    project_name = "tiny"
    kedro_init_version = "{version("kedro")}"
"""
_REGISTRY = """
    from tiny import nodes

    def register_pipelines():
        return getattr(nodes, "pipelines", None) or {"__default__": nodes.pipeline}
"""
_SETTINGS = """
    from tiny.hooks import Hooks

    HOOKS = (Hooks(),)
"""
_ONE_NODE = "pipeline = Pipeline([node(lambda: 1, None, 'one', name='first')])"


@dataclass(frozen=True)
class Project:
    path: Path
    python: str = sys.executable

    @classmethod
    def create(
        cls, path, source=_ONE_NODE, *, catalog="", parameters="", config=None, hooks="", files=None
    ):
        """Write the project `tiny`.

        `source` becomes `tiny.nodes`, and defines `pipeline` or the dictionary `pipelines`;
        `Pipeline` and `node` are imported for it. `hooks` defines the class `Hooks`; `hook_impl`
        is imported for it. `config` is laid over a minimal airflow-k8s.yaml. `files` maps paths
        to contents, and is written last. YAML may be given as text or as a dictionary.
        """
        project = cls(Path(path))
        standard = {
            "pyproject.toml": _PYPROJECT,
            "conf/base/catalog.yml": catalog,
            "conf/base/parameters.yml": parameters,
            "conf/local/.gitkeep": "",
            "data/.gitkeep": "",
            CONFIG: _merged(_DEFAULTS, _parsed(config)),
            "src/tiny/__init__.py": "",
            "src/tiny/nodes.py": _importing("from kedro.pipeline import Pipeline, node", source),
            "src/tiny/pipeline_registry.py": _REGISTRY,
            "src/tiny/settings.py": _SETTINGS if hooks else "",
        }
        if hooks:
            standard["src/tiny/hooks.py"] = _importing(
                "from kedro.framework.hooks import hook_impl", hooks
            )
        for name, content in (standard | (files or {})).items():
            project.write(name, content)
        return project

    @classmethod
    def example(cls, path):
        """Copy examples/flights, without anything that a run left in it."""
        leftovers = shutil.ignore_patterns("__pycache__", "dags", "0[2-9]_*", ".*-k8s")
        shutil.copytree(EXAMPLE, path, ignore=leftovers, dirs_exist_ok=True)
        return cls(adapt_example(Path(path)))

    def write(self, name, content) -> Path:
        """Text is dedented, bytes are kept, and anything else is written as YAML."""
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return path

    def read(self, name) -> str:
        return (self.path / name).read_text(encoding="utf-8")

    def edit(self, name, old, new) -> None:
        text = self.read(name)
        assert old in text, f"{name} does not hold {old!r}"
        self.write(name, text.replace(old, new).encode())

    def configure(self, config=None, **run_config) -> None:
        """Lay `config`, and then `run_config` keys, over airflow-k8s.yaml."""
        settings = _merged(yaml.safe_load(self.read(CONFIG)), _parsed(config))
        self.write(CONFIG, _merged(settings, {"run_config": run_config}))

    def cli(self, *args, **options) -> Result:
        """Run the plugin. Options are those of `run`: a failure raises unless `check=False`."""
        return self.module("kedro_airflow_k8s", *args, **options)

    def module(self, name, *args, **options) -> Result:
        return run(self.python, "-m", name, *args, cwd=self.path, **options)

    def kedro(self, *args, **options) -> Result:
        return self.module("kedro", *args, **options)

    def kedro_run(self, *args, **options) -> Result:
        return self.kedro("run", *args, **options)

    def plan(self, *shared, **options) -> dict:
        """`shared` goes before the command, as in `plan("-p", "training")`."""
        return json.loads(self.cli(*shared, "plan", "--format", "json", **options).stdout)

    def compile(self, *shared, **options) -> Path:
        """Compile into an empty dags/, and return the DAG file."""
        shutil.rmtree(self.path / "dags", ignore_errors=True)
        self.cli(*shared, "compile", **options)
        (dag,) = (self.path / "dags").glob("*.py")
        return dag


def _importing(statement, source):
    # Nothing may stand before a __future__ import, so such a source imports for itself.
    source = textwrap.dedent(source)
    return source if "from __future__" in source else f"{statement}\n{source}\n"


def _parsed(config):
    return (yaml.safe_load(textwrap.dedent(config)) if isinstance(config, str) else config) or {}


def _merged(base, over):
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return over
