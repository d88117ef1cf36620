"""Reads `--params`."""

import json
from collections.abc import Sequence
from typing import Any

import click
from omegaconf import OmegaConf


def parse_params(values: Sequence[str]) -> dict[str, Any]:
    merged = OmegaConf.create()
    for value in values:
        try:
            if value.lstrip().startswith("{"):
                merged.merge_with(json.loads(value))
            elif all("=" in pair.strip()[1:] for pair in value.split(",")):
                merged.merge_with_dotlist([pair.strip() for pair in value.split(",")])
            else:
                raise ValueError("an item has no `=`")
        except Exception as error:
            # JSON, YAML and OmegaConf each raise their own.
            cause = str(error).splitlines()[0]
            raise click.BadParameter(
                f"{value!r}: {cause}. Write k=v,a.b=v, or a JSON object for values with commas.",
                param_hint="--params",
            ) from None
    params: Any = OmegaConf.to_container(merged, resolve=False)
    return dict(params)
