"""Makes runs take turns with the datasets that they share.

Airflow runs one `wait_for_turn` of a DAG at a time, and only that task writes the DAG's Variable.
A turn ends with its run, so nothing has to be released, however the run ends.
"""

import json
import uuid
from dataclasses import replace
from typing import Any

from kedro_airflow_k8s.contract.features import SharedDatasets, Turns
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import CHECK_TASK, TURN_XCOM, WAIT_FOR_TURN
from kedro_airflow_k8s.contract.parameters import parameter_at
from kedro_airflow_k8s.contract.payload import RunSpec
from kedro_airflow_k8s.contract.turns import TURNS_FORMAT, turns_variable
from kedro_airflow_k8s.operators.compat import (
    AirflowFailException,
    BaseSensorOperator,
    Context,
    Variable,
)
from kedro_airflow_k8s.operators.other_runs import is_running_with
from kedro_airflow_k8s.operators.project import Extension, KedroProject

REMEMBERED_TURNS = 500
HAS_TURN = ["running", "success"]
AWAITS_TURN = ["scheduled", "queued", "up_for_reschedule", "up_for_retry"]


def read_turns(context: Context) -> dict[str, Any]:
    text = Variable.get(turns_variable(context["dag"].dag_id), None)
    return {"format": TURNS_FORMAT, "turns": {}, "waiting": {}, **json.loads(text or "{}")}


def turn_key(shared: SharedDatasets, params: dict[str, Any]) -> str:
    """Equal for two runs if the datasets have the same paths in both."""
    values = {name: parameter_at(params, name) for name in shared.parameters}
    given = {name: digest(str(value)) for name, value in values.items() if value is not None}
    return digest([shared.name, {**shared.parameters, **given}], 12)


class WaitForTurnOperator(BaseSensorOperator):
    """Waits, without a worker, for the earlier runs that use the same datasets as this one."""

    def __init__(self, *, project: KedroProject, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.project = project

    def poke(self, context: Context) -> bool:
        run, params = context["run_id"], self.project.params(context)
        sets = self.project.extension(TurnTaking).settings.shared
        keys = {each.name: turn_key(each, params) for each in sets}
        own = {"keys": list(keys.values()), "since": context["dag_run"].start_date.timestamp()}
        state = read_turns(context)
        turns, waiting = state["turns"], state["waiting"]
        waiting.pop(run, None)
        if ahead := self.runs_ahead(own, state, context):
            waiting[run] = own
            names = ", ".join(name for each in sets for name in each.datasets)
            self.log.info("Waiting for %s: runs take turns with %s.", ", ".join(ahead), names)
            # Only one run can look at a time, so those further back must leave room.
            waited = context["ti"].start_date.timestamp() - own["since"]
            self.poke_interval = len(ahead) * min(max(waited / 20, 10), 60)
        else:
            for key in keys.values():
                last = turns.pop(key, {})
                turns[key] = (
                    last if last.get("run") == run else {"run": run, "id": uuid.uuid4().hex}
                )
            ticket = {
                each.name: {"key": key, "id": turns[key]["id"], "users": dict(each.users)}
                for each, key in zip(sets, keys.values(), strict=True)
            }
            context["ti"].xcom_push(key=TURN_XCOM, value=ticket)
        for part in ("turns", "waiting"):
            state[part] = dict(list(state[part].items())[-REMEMBERED_TURNS:])
        Variable.set(turns_variable(self.dag_id), json.dumps(state))
        return not ahead

    def runs_ahead(self, own: dict[str, Any], state: dict[str, Any], context: Context) -> list[str]:
        """The runs that have the datasets now, and those that have waited for them longer."""
        run, turns, waiting = context["run_id"], state["turns"], state["waiting"]
        last = sorted({turns[key]["run"] for key in own["keys"] if key in turns} - {run})
        ahead = [each for each in last if is_running_with(each, self.task_id, HAS_TURN, context)]
        for other, wait in list(waiting.items()):
            if {*wait["keys"]} & {*own["keys"]} and (wait["since"], other) < (own["since"], run):
                if is_running_with(other, self.task_id, AWAITS_TURN, context):
                    ahead.append(other)
                else:
                    del waiting[other]
        return ahead


class TurnTaking(Extension[Turns]):
    """Stops a task that was cleared after another run has had the datasets that it uses."""

    def turns_of(self, task_id: str, context: Context) -> list[tuple[SharedDatasets, Any]]:
        used = [each for each in self.settings.shared if task_id in each.users]
        ticket = used and context["ti"].xcom_pull(task_ids=WAIT_FOR_TURN, key=TURN_XCOM)
        # There is none if the wait was marked as a success.
        found = ticket if isinstance(ticket, dict) else {}
        return [(each, found[each.name]) for each in used if each.name in found]

    def has_work(self, task_id: str, context: Context) -> bool:
        own = self.turns_of(task_id, context)
        turns = read_turns(context)["turns"] if own else {}
        for shared, turn in own:
            names, last = ", ".join(map(repr, shared.datasets[:5])), turns.get(turn["key"], {})
            if last.get("id") != turn["id"]:
                raise AirflowFailException(
                    f"Another run, {last.get('run', 'which is unknown')}, has used {names} since "
                    f"this one's turn. Clear {WAIT_FOR_TURN} with its downstream tasks, or use "
                    "`kedro airflow-k8s runs retry`."
                )
            for writer in shared.users[task_id]:
                noted = context["ti"].xcom_pull(task_ids=writer, key=TURN_XCOM)
                counts = writer != CHECK_TASK or self.project.is_checked(context)
                if counts and isinstance(noted, dict) and noted.get(shared.name) != turn["id"]:
                    raise AirflowFailException(
                        f"Another run has written {names} since the task '{writer}' ran. Clear "
                        "it with its downstream tasks, or use `kedro airflow-k8s runs retry`."
                    )
        return True

    def edit_run(self, run: RunSpec, task_id: str, context: Context) -> RunSpec:
        # A task cannot go on from its failed node if another run has replaced its files.
        ids = [turn["id"] for _, turn in self.turns_of(task_id, context)] if run.basis else []
        return replace(run, basis=digest([run.basis, ids], 12)) if ids else run

    def finished(self, task_id: str, context: Context) -> None:
        if ids := {shared.name: turn["id"] for shared, turn in self.turns_of(task_id, context)}:
            context["ti"].xcom_push(key=TURN_XCOM, value=ids)
