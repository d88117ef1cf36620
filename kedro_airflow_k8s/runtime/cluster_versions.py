"""`python -m kedro_airflow_k8s.runtime.cluster_versions JSON`: compares a cluster with the project.

The compiler makes the same comparison when the settings tell the cluster's versions.
"""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet

from kedro_airflow_k8s.contract.version import PYTHON
from kedro_airflow_k8s.errors import PluginError

_ACCEPT = "or accept the difference with `code.ignore_requirements: [pyspark]`."


@dataclass(frozen=True)
class ProjectVersions:
    python: str | None
    """None, here and below, is not compared."""
    spark: str | None
    spark_requirement: str = ""

    def differences(self, pythons: Sequence[str], spark: str | None) -> Iterator[str]:
        """Warnings about a cluster that has these Pythons and this Spark, as far as is known."""
        if self.python and pythons and self.python not in pythons:
            yield (
                f"The Spark cluster has Python {' and '.join(pythons)}, and the project "
                f"{self.python}. Packages may come in other versions there, and a value that holds "
                "a lambda or a local class cannot be handed to another task. Use one version for "
                "both, or name the cluster's interpreter in `spark.python`."
            )
        if self.spark and spark and _parts(self.spark, 2) != _parts(spark, 2):
            example = ": a bad cast is an error in Spark 4, and NULL in Spark 3"
            own = ".".join(_parts(self.spark, 2))
            yield (
                f"The cluster has Spark {spark}, and the project {own}. "
                f"Results may differ{example if self._has_another_major(spark) else ''}. Choose a "
                f"cluster with the project's Spark, install and require the cluster's, {_ACCEPT}"
            )

    def refuse_other_spark(self, spark: str | None) -> None:
        """Raise if it is of another major version, which the project's requirements rule out."""
        if not (spark and self._has_another_major(spark)):
            return
        # A release of EMR or Dataproc does not tell the last number.
        versions = (".".join([*_parts(spark, 3), last][:3]) for last in ("0", "99"))
        if not any(map(SpecifierSet(self.spark_requirement).contains, versions)):
            raise PluginError(
                f"The cluster has Spark {spark}, and the project needs pyspark"
                f"{self.spark_requirement}. Another major version changes results. Choose a "
                f"cluster with the project's Spark, change the requirement, {_ACCEPT}"
            )

    def _has_another_major(self, spark: str) -> bool:
        return bool(self.spark) and _parts(self.spark or "", 1) != _parts(spark, 1)


def _parts(version: str, count: int) -> list[str]:
    """The first numbers, without a vendor's ending such as -amzn-1."""
    return re.findall(r"\d+", version)[:count]


def main(argument: str) -> int:
    project = ProjectVersions(**json.loads(argument))
    try:
        from pyspark import __version__ as spark
    except ImportError:
        # The driver says what is missing.
        return 0
    try:
        project.refuse_other_spark(spark)
    except PluginError as error:
        print(f"Error: {error}")
        return 1
    for difference in project.differences([PYTHON], spark):
        print(f"Warning: {difference}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
