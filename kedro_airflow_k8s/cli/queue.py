"""`queue list | show | remove | resize`."""

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import WithUnlistedLetter
from kedro_airflow_k8s.cli.output import fields_of, json_option, say, say_json, say_table
from kedro_airflow_k8s.config.scheduling import queue_name
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.queues import find_pool, queue_state, remove_waiting

_POOL = ("name", "slots", "used", "waiting")
_TASK = ("dag_id", "run_id", "task_id", "slots")


@click.group()
def queue() -> None:
    """See and manage the queues for scarce hardware."""


@queue.command("list")
@json_option
@click.pass_obj
def list_queues(invocation: Invocation, as_json: bool) -> None:
    """Show each queue's size and use, in slots."""
    api = invocation.connection.api
    pools = {pool.name: pool for pool in api.pools() if pool.name != "default_pool"}
    rows = {name: fields_of(pool, *_POOL) | {"note": ""} for name, pool in pools.items()}
    for key, setting in invocation.config.run_config.queues.items():
        name = queue_name(key)
        if setting.kueue or name not in pools:
            note = f"in Kueue, as {setting.kueue}" if setting.kueue else "not in Airflow yet"
            rows[name] = dict.fromkeys(_POOL) | {"name": name, "note": note}
    listed = [rows[name] for name in sorted(rows)]
    if as_json:
        say_json(listed)
    else:
        cells = (["-" if value is None else value for value in row.values()] for row in listed)
        say_table(("Queue", "Slots", "Used", "Waiting", "Note"), cells)


@queue.command()
@click.argument("name")
@json_option
@click.pass_obj
def show(invocation: Invocation, name: str, as_json: bool) -> None:
    """Show the tasks that wait in a queue, next first, and those that hold its slots."""
    _refuse_kueue(invocation, name)
    state = queue_state(invocation.connection.api, name)
    waiting = [
        fields_of(task, *_TASK) | {"position": i, "paused": task.dag_id in state.paused_dags}
        for i, task in enumerate(state.waiting, 1)
    ]
    if as_json:
        holding = [fields_of(task, *_TASK) for task in state.holding]
        say_json(fields_of(state.pool, *_POOL) | {"waiting": waiting, "holding": holding})
        return
    say(f"The queue '{state.pool.name}' has {state.pool.used} of {state.pool.slots} slots in use.")
    places = [f"{t['position']}{' (DAG paused)' if t['paused'] else ''}" for t in waiting]
    places += [task.state for task in state.holding]
    rows = zip(places, [*state.waiting, *state.holding], strict=True)
    say_table(
        ("Place", "Run", "DAG", "Task", "Slots"),
        [(place, task.run_id, task.dag_id, task.task_id, task.slots) for place, task in rows],
    )


@queue.command()
@click.argument("name")
@click.argument("run_id")
@click.option("-d", "--dag-name", help="The run's DAG, if several have a run of this id.")
@click.option(
    "-t",
    "--task",
    cls=WithUnlistedLetter,
    help="Only this task. [default: all of the run's that wait here]",
)
@json_option
@click.pass_obj
def remove(
    invocation: Invocation,
    name: str,
    run_id: str,
    dag_name: str | None,
    task: str | None,
    as_json: bool,
) -> None:
    """Take a run's waiting tasks out of a queue. They fail; `runs retry` queues them again."""
    _refuse_kueue(invocation, name)
    removed = remove_waiting(invocation.connection.api, name, run_id, dag_name, task)
    if as_json:
        say_json([fields_of(each, *_TASK) for each in removed])
        return
    for each in removed:
        say(f"Removed the task '{each.task_id}' of the run '{run_id}' from '{each.pool}'.")


@queue.command()
@click.argument("name")
@click.argument("slots", type=click.IntRange(min=0))
@click.pass_obj
def resize(invocation: Invocation, name: str, slots: int) -> None:
    """Change a queue's size in Airflow, for all DAGs. Running tasks go on."""
    _refuse_kueue(invocation, name)
    api = invocation.connection.api
    pool = find_pool(api, name)
    api.resize_pool(pool.name, slots)
    say(f"The queue '{pool.name}' had size {pool.slots}, and now has {slots}.")


def _refuse_kueue(invocation: Invocation, name: str) -> None:
    settings = invocation.config.run_config
    for key, setting in settings.queues.items():
        if setting.kueue and queue_name(key) == queue_name(name):
            raise PluginError(
                f"The queue '{key}' is Kueue's LocalQueue '{setting.kueue}', which Airflow does "
                f"not see. Use `kubectl get workloads -n {settings.namespace}`, or `runs cancel`."
            )
