"""Makes Airflow's assets, and decides which events a task emits and what they say."""

from contextlib import suppress
from urllib.parse import unquote

import pendulum

from kedro_airflow_k8s.contract.dates import Dates, encode_dates
from kedro_airflow_k8s.contract.features import Assets
from kedro_airflow_k8s.contract.names import CONF_DATES, CONF_TO_OUTPUTS, OWN_SCHEME, base_name
from kedro_airflow_k8s.contract.parameters import parameter_at
from kedro_airflow_k8s.contract.workflow import KedroTask
from kedro_airflow_k8s.operators.compat import Asset, Context, is_airflow_3
from kedro_airflow_k8s.operators.dates import airflows_dates
from kedro_airflow_k8s.operators.project import Extension
from kedro_airflow_k8s.operators.this_run import run_conf


def asset_at(uri: str, assets: Assets | None) -> Asset:
    """The asset, or a reference if it is not this project's to name.

    Airflow 3 allows a URI one name, and fails the tasks of a DAG that declares another.
    """
    name = assets and assets.names.get(uri)
    if uri.startswith(OWN_SCHEME) or not is_airflow_3():
        return Asset(uri=uri)
    return Asset(name=name, uri=uri) if name else Asset.ref(uri=uri)


class AssetEvents(Extension[Assets]):
    """Emits an event, with the run's dates, for each dataset that a task has left current."""

    def finished(self, task_id: str, context: Context) -> None:
        task = self.project.workflow.tasks.get(task_id)
        if not (isinstance(task, KedroTask) and task.outlets):
            return
        made = self.made_by_a_partial_run(context)
        uris = [uri for uri in task.outlets if made is None or self.dataset_at(uri) in made]
        extra = {CONF_DATES: encode_dates(self.dates_of_the_data(context))}
        # A reference finds the asset under whichever name is active.
        context["ti"].task.outlets = outlets = [asset_at(uri, None) for uri in uris]
        for asset in outlets:
            context["outlet_events"][asset].extra.update(extra)

    def dataset_at(self, uri: str) -> str:
        return self.settings.datasets.get(uri) or unquote(uri.rpartition("/")[2])

    def made_by_a_partial_run(self, context: Context) -> set[str] | None:
        """With `to_outputs`, the datasets that the run is sure to leave current."""
        if not (made := set(map(base_name, run_conf(context).get(CONF_TO_OUTPUTS) or ()))):
            return None
        if self.project.payload(context["task"].task_id, context).run.cache:
            return made  # What leads to them need not be restored.
        for task in reversed(list(self.project.workflow.tasks.values())):
            # The DAG does not know which of a fused task's nodes needs what.
            if isinstance(task, KedroTask) and len(task.spec.nodes) == 1:
                own = {*map(self.dataset_at, task.outlets), *map(base_name, task.spec.writes)}
                made |= {*own, *map(base_name, task.spec.reads)} if own & made else set()
        return made

    def dates_of_the_data(self, context: Context) -> Dates:
        """The run's dates, moved to the day that its parameters name if that is another."""
        dates = self.project.dates(context) or airflows_dates(context)
        macros = self.project.workflow.parameters.macro_params
        for name in (k for k, text in macros.items() if text in ("{{ ds }}", "{{ ds_nodash }}")):
            with suppress(AttributeError, ValueError):
                day = pendulum.parse(str(parameter_at(self.project.params(context), name)))
                if days := day.toordinal() - dates["logical_date"].toordinal():
                    return {k: pendulum.instance(v).add(days=days) for k, v in dates.items()}
        return dates
