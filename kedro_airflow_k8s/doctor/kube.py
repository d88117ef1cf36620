"""Reaches the cluster of the user's kubeconfig, and no other."""

import copy
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from kedro_airflow_k8s.doctor.verdicts import Skipped
from kedro_airflow_k8s.errors import PluginError

_TIMEOUT = 30


class Rejected(PluginError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes answers: {message}")
        self.status = status


class Identity(NamedTuple):
    """Whom to impersonate. The API server knows a service account's groups by itself."""

    user: str
    group: str | None = None

    def __str__(self) -> str:
        return f"the group {self.group}" if self.group else self.user


class Kube:
    """A Kubernetes client that takes and returns plain manifests."""

    def __init__(self, context: str | None) -> None:
        files = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        if not any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
            raise Skipped("There is no kubeconfig. Set KUBECONFIG.")
        try:
            from kubernetes import client, config
        except ImportError:
            raise Skipped("The `doctor` extra is missing: `pip install kubernetes`.") from None
        settings = client.Configuration()
        # Left as it is, the client would fall back to localhost.
        settings.host = ""
        settings.retries = False
        try:
            config.load_kube_config(files, context, settings, persist_config=False)
        except config.ConfigException as error:
            kind = PluginError if context else Skipped
            raise kind(f"The kubeconfig names no cluster ({error}). Check --context.") from None
        except Exception as error:
            # A parser's message could quote a token.
            raise PluginError(
                f"The kubeconfig cannot be read ({type(error).__name__}). Try it with kubectl."
            ) from None
        if not settings.host:
            raise Skipped("The kubeconfig's context names no server. Choose one with --context.")
        self.host: str = settings.host
        self._library = client
        self._client = client.ApiClient(settings)

    def acting_as(self, identity: Identity) -> "Kube | None":
        """A client that impersonates another, or None if the user may not do that."""
        other = copy.copy(self)
        other._client = self._library.ApiClient(self._client.configuration)
        other._client.set_default_header("Impersonate-User", identity.user)
        if identity.group:
            other._client.set_default_header("Impersonate-Group", identity.group)
        try:
            other.call("VersionApi", "get_code")
        except (Skipped, Rejected):
            return None
        return other

    def call(self, api: str, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the API. Raises Skipped if the user lacks the right to."""
        from urllib3.exceptions import HTTPError

        function = getattr(getattr(self._library, api)(self._client), method)
        try:
            answer = function(*arguments, _request_timeout=_TIMEOUT, **options)
        except self._library.ApiException as error:
            raise self._explained(error) from None
        except (HTTPError, OSError) as error:
            raise self._unreachable(error) from None
        return self._client.sanitize_for_serialization(answer)

    def core(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self.call("CoreV1Api", method, *arguments, **options)

    def find(self, method: str, *arguments: Any) -> Any:
        """The object, or None if there is no such thing."""
        try:
            return self.core(method, *arguments)
        except Rejected as error:
            if error.status == 404:
                return None
            raise

    def _explained(self, error: Any) -> Exception:
        if not error.status:
            return self._unreachable(error.reason)
        try:
            message = str(json.loads(error.body)["message"])
        except (KeyError, TypeError, ValueError):
            message = f"HTTP {error.status}"
        if error.status == 401:
            return PluginError(f"{self.host} rejects the kubeconfig's login. Log in again.")
        # Quotas and admission policies answer 403 too, in other words.
        if error.status == 403 and ' is forbidden: User "' in message:
            return Skipped(f"{message.partition(' is forbidden: ')[2]}.")
        return Rejected(error.status, message.rstrip(".") + ".")

    def _unreachable(self, cause: object) -> PluginError:
        return PluginError(
            f"Cannot reach Kubernetes at {self.host} ({' '.join(str(cause).split())}). "
            "Check the kubeconfig with `kubectl version`."
        )
