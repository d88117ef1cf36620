"""Tells `user:NAME` from a service account in a namespace that is called `user`."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from kedro_airflow_k8s.doctor.kube import Kube
from kedro_airflow_k8s.doctor.verdicts import Skipped
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.workflow.accounts import Account


def settled(
    accounts: Sequence[Account],
    namespace: str | None,
    context: str | None,
    report: Callable[[str], None],
) -> list[Account]:
    """Remove duplicates, and decide whether `user:NAME` and `group:NAME` are service accounts.

    Such a text is the service account if that namespace exists, or is that of the pods.
    Granting to both would let whoever creates that namespace later start pods.
    """

    def meant(account: Account) -> Account:
        if not (namesake := account.namesake):
            return account
        word, chosen, other = namesake.namespace, account, namesake
        # Where the cluster cannot be asked, the notice says what was assumed.
        with suppress(Skipped, PluginError):
            if word != namespace and not Kube(context).find("read_namespace", word):
                return account
            chosen, other = namesake, account
        report(f"'{word}:{account.name}' is taken as {chosen}. For the other kind, write {other}.")
        return chosen

    return list(dict.fromkeys(map(meant, accounts)))
