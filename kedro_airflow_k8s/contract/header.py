"""The comment at the top of a DAG file, which describes it so that tools need not import it."""

import json
import re
from dataclasses import asdict, dataclass

from kedro_airflow_k8s.contract.names import COMMIT_TAG
from kedro_airflow_k8s.errors import PluginError

FORMAT = 1
FIRST_LINE = "# An Airflow DAG, compiled by kedro-airflow-k8s."
_PREFIX = "# manifest: "  # deployed DAGs have this word, so it stays


@dataclass(frozen=True)
class Header:
    dag_id: str
    pipeline: str
    hash: str
    """PLAN.CODE.COMMIT, three digests. PLAN covers all of the file but the code and its commit."""
    scheduled: bool
    pools: dict[str, int]

    @property
    def file_name(self) -> str:
        return f"{self.dag_id}.py"

    def comment(self) -> str:
        return _PREFIX + json.dumps({"format": FORMAT, **asdict(self)}, sort_keys=True)


def read_header(source: str) -> Header:
    """Read the header from the text of a compiled DAG."""
    line = next((line for line in source.splitlines() if line.startswith(_PREFIX)), "")
    try:
        fields = json.loads(line.removeprefix(_PREFIX))
        if fields.pop("format") > FORMAT:
            raise PluginError(
                "The DAG was compiled by a newer kedro-airflow-k8s. Upgrade the plugin here."
            )
        return Header(**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise PluginError(
            "The file is not a DAG that kedro-airflow-k8s compiled: it has no readable "
            "'# manifest:' line. Make one with `kedro airflow-k8s compile`."
        ) from None


def same_but_for_commit(one: str, other: str) -> bool:
    """Whether two DAG files differ only in their commit, as a file in git always does."""
    varying = re.compile(rf'(?m)"{COMMIT_TAG}:[^"]*"|"hash": "[\w.]+"|^CONTENT_HASH = .*|\r')
    return varying.sub("", one) == varying.sub("", other)
