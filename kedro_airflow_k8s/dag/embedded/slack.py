"""Tells Slack of a failed task."""

import re
from collections.abc import Callable
from typing import Any

from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook


def slack_alert(connection_id: str, message: str) -> Callable[[Any], None]:
    def alert(context: Any) -> None:
        instance = context["ti"]
        values = {
            "task": instance.task_id,
            "dag": instance.dag_id,
            "execution_time": context.get("logical_date") or context["dag_run"].run_after,
            "url": instance.log_url,
        }
        text = re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), message)
        SlackWebhookHook(slack_webhook_conn_id=connection_id).send(text=text)

    return alert
