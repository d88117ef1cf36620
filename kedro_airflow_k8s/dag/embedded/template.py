"""Renders a pod template, and lays the plugin's own manifest over it."""

import re
import secrets
from typing import Any, ClassVar

import yaml
from kubernetes.client import models as kubernetes_models

from kedro_airflow_k8s.dag.embedded.run import render

# The field that tells the items of each list apart.
ITEM_KEYS = {"env": "name", "volumes": "name", "volumeMounts": "mountPath"}
# These are set once for all pods, so a template that names them is the more specific.
TEMPLATE_WINS = ("imagePullPolicy", "serviceAccountName")


class TextLoader(yaml.SafeLoader):
    """Reads every scalar but null as text. The field that holds it decides its type."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class PodTemplate:
    def __init__(self, text: str) -> None:
        self.text = text

    def under(self, pod: dict[str, Any], operator: Any, context: Any) -> Any:
        """Expressions are put in after the YAML is read, so their values need no quoting."""
        values: list[str] = []
        mark = f"x{secrets.token_hex(8)}x"

        def restore(text: str, dollar: str = "$") -> str:
            return re.sub(rf"{mark}(\d+)x", lambda m: values[int(m[1])].replace("$", dollar), text)

        def set_aside(value: Any) -> Any:
            if hasattr(value, "__html__"):
                # `tojson` and `safe` ask for their result to be read as YAML.
                return value
            values.append(restore(str(value)))
            return f"{mark}{len(values) - 1}x"

        def typed(value: Any, kind: str, expands: bool = False) -> Any:
            if isinstance(value, list):
                return [typed(item, kind.partition("[")[2][:-1], expands) for item in value]
            if isinstance(value, dict):
                fields = field_types(kind)
                # Kubernetes expands $(NAME) in these, and reads $$ as $.
                expanded = {"V1EnvVar": ("value",), "V1Container": ("command", "args")}
                return {
                    restore(key): typed(item, fields.get(key, "str"), key in expanded.get(kind, ()))
                    for key, item in value.items()
                    if item is not None
                }
            return as_declared(restore(value, "$$" if expands else "$"), kind)

        jinja = operator.get_template_env().overlay(finalize=set_aside)
        written = yaml.load(render(operator, self.text, context, jinja), TextLoader)
        return lay_over(typed(written or {}, "V1Pod"), pod)


def field_types(kind: str) -> dict[str, str]:
    model = getattr(kubernetes_models, kind, None)
    return {model.attribute_map[k]: v for k, v in model.openapi_types.items()} if model else {}


def as_declared(text: str, kind: str) -> Any:
    """The client accepts no number for a string, nor the reverse. `object` may be either."""
    is_text = kind not in ("int", "bool") and not (kind == "object" and text.isdigit())
    return text if is_text else yaml.safe_load(text)


def lay_over(base: Any, over: Any, key: str = "") -> Any:
    """Mappings merge, lists add up, and the task's container is `base`, or else the first."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: lay_over(base.get(name), item, name) for name, item in over.items()}
    if not (base and isinstance(base, list) and isinstance(over, list)):
        return base if base and key in TEMPLATE_WINS else over
    if key == "containers":
        main, *others = sorted(base, key=lambda container: container.get("name") != "base")
        return [lay_over(main, over[0]), *others]
    if field := ITEM_KEYS.get(key):
        replaced = {item[field] for item in over}
        return [*(item for item in base if item.get(field) not in replaced), *over]
    return [*base, *(item for item in over if item not in base)]
