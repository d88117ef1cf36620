"""An account in Kubernetes, as `--airflow-account` names it: a service account, user or group."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

_SERVICE_ACCOUNT = "system:serviceaccount:"


@dataclass(frozen=True)
class Account:
    kind: Literal["ServiceAccount", "User", "Group"]
    name: str
    namespace: str = ""
    namesake: "Account | None" = field(default=None, compare=False)
    """The service account that was spelt the same, in a namespace called `user` or `group`."""

    @classmethod
    def read(cls, text: str) -> "Account":
        pattern = rf"(?:{_SERVICE_ACCOUNT})?([a-z0-9][-a-z0-9]*):([a-z0-9][-.a-z0-9]*)"
        match = re.fullmatch(pattern, text)
        service_account = cls("ServiceAccount", match[2], match[1]) if match else None
        word, _, name = text.partition(":")
        if word in ("user", "User", "group", "Group") and re.fullmatch(r"\S(.*\S)?", name):
            return cls("User" if word.lower() == "user" else "Group", name, "", service_account)
        if service_account:
            return service_account
        raise ValueError(
            f"{text!r}: write NAMESPACE:NAME, as in airflow:airflow-worker, or user:NAME, "
            "or group:NAME"
        )

    def __str__(self) -> str:
        if self.kind != "ServiceAccount":
            return f"{self.kind}:{self.name}"
        prefix = _SERVICE_ACCOUNT if self.namespace in ("user", "group") else ""
        return f"{prefix}{self.namespace}:{self.name}"

    def identity(self) -> dict[str, object]:
        """The `user` and `groups` that the cluster's authoriser is asked about."""
        everyone, accounts = "system:authenticated", "system:serviceaccounts"
        if self.kind == "User":
            return {"user": self.name, "groups": [everyone]}
        if self.kind == "Group":
            return {"groups": [self.name, everyone]}
        return {
            "user": f"{_SERVICE_ACCOUNT}{self.namespace}:{self.name}",
            "groups": [accounts, f"{accounts}:{self.namespace}", everyone],
        }


def as_options(accounts: Sequence[Account]) -> str:
    return "".join(f" --airflow-account {shlex.quote(str(each))}" for each in accounts)


def triggerer_reminder(accounts: Sequence[Account], deferrable: bool) -> str:
    """A sentence for when the triggerer's account seems to be left out, and otherwise nothing."""
    if not deferrable or [each.kind for each in accounts] != ["ServiceAccount"]:
        return ""
    return (
        "With `deferrable`, Airflow's triggerer watches and deletes the pods. If it has an "
        f"account of its own, add --airflow-account {accounts[0].namespace}:NAME for that one."
    )
