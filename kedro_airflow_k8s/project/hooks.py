"""Finds what a project does each time that a session starts, without running it."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from kedro_airflow_k8s.kedro_api.reach import reach_of, reach_of_expression

_AT_THE_START = ("after_context_created", "after_catalog_created", "before_pipeline_run")
_BUILD_PIPELINES = ("register_pipelines", "create_pipeline")
_SEEDS = {
    *("random.seed", "numpy.seed", "manual_seed", "manual_seed_all"),
    *("set_seed", "set_random_seed", "seed_everything"),
}


def starts_spark(hook: object) -> bool:
    """Whether the hook starts Spark before it can know which nodes will run."""
    return any("getOrCreate" in _names(hook, method) for method in _AT_THE_START[:2])


def seeding_places(hooks: list[object], package: str) -> Iterator[str]:
    """The hooks and modules that seed a global random generator once for each process."""
    for hook in hooks:
        if any(_SEEDS & _names(hook, method) for method in (*_AT_THE_START, "__init__")):
            yield f"the hook {type(hook).__name__}"
    for name, module in sorted(sys.modules.items()):
        file = name.partition(".")[0] == package and getattr(module, "__file__", None)
        if not (file and file.endswith(".py") and b"seed" in (text := Path(file).read_bytes())):
            continue
        body = ast.parse(text).body
        builders = [each for each in body if getattr(each, "name", "") in _BUILD_PIPELINES]
        body += [each for builder in builders for each in getattr(builder, "body", ())]
        statements = (each.value for each in body if isinstance(each, ast.Expr))
        calls = (each.func for each in statements if isinstance(each, ast.Call))
        if any(_SEEDS & reach_of_expression(call, module).names for call in calls):
            yield f"importing {name}"


def _names(hook: object, method: str) -> set[str]:
    return reach_of(getattr(hook, method, None)).names
