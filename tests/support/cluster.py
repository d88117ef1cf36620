"""A namespace of its own on the cluster that KUBECONFIG names, driven with kubectl."""

import json
import os
import secrets
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.support.processes import (
    OFFLINE,
    QUICK_START,
    ROOT,
    Result,
    copy_checkout,
    free_port,
    run,
    started,
    wait_until,
)

_MINICLUSTER = str(ROOT / "tools" / "minicluster")
_IMAGE_ENV = OFFLINE | QUICK_START


class Cluster:
    """A context manager. The namespace, images and processes that it made end with it."""

    def __init__(self) -> None:
        assert os.environ.get("KUBECONFIG"), "Set KUBECONFIG to a test cluster."
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._exit = ExitStack()
        self._images: list[str] = []

    def __enter__(self) -> "Cluster":
        self.kubectl("create", "namespace", self.namespace)
        self._exit.callback(self.kubectl, "delete", "namespace", self.namespace, "--wait=false")
        wait_until(lambda: self.get("serviceaccounts"), "the default service account")
        return self

    def __exit__(self, *error) -> None:
        self._exit.close()

    def kubectl(self, *args, **options) -> Result:
        return run("kubectl", "--namespace", self.namespace, *args, **options)

    def get(self, kind, *args) -> list[dict]:
        return json.loads(self.kubectl("get", kind, *args, "-o", "json").stdout)["items"]

    def names(self, kind, *args) -> set[str]:
        """The objects of a kind, leaving out those that are being deleted."""
        found = [item["metadata"] for item in self.get(kind, *args)]
        return {meta["name"] for meta in found if "deletionTimestamp" not in meta}

    def apply(self, *manifests) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "-f", "-", input=json.dumps(listed))

    def build_image(self, folder, venv=sys.prefix) -> str:
        """An image with `folder` at /home/kedro and the packages of `venv`. It runs as 999:0."""
        name = f"{self.namespace}:{len(self._images) + 1}"
        if self._context == "minicluster":
            variables = [f"{key}={value}" for key, value in _IMAGE_ENV.items()]
            run(_MINICLUSTER, "image", name, folder, venv, *variables)
            self._exit.callback(run, _MINICLUSTER, "forget", name)
        else:
            name = self._build_with_docker(name, folder, Path(venv).name)
        self._images.append(name)
        return name

    def deploy(self, project, venv=sys.prefix) -> str:
        """Build the project's image, and point its settings at that and at this namespace."""
        image = self.build_image(project.path, venv)
        project.configure(image=image, namespace=self.namespace)
        return image

    def read_claim(self, claim, destination) -> Path:
        """Copy a claim's files to a folder, through a pod of the image built last."""
        name = f"reader-{secrets.token_hex(4)}"
        container = {
            "name": "reader",
            "image": self._images[-1],
            "command": ["sleep", "3600"],
            "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
        }
        spec = {
            "containers": [container],
            "volumes": [{"name": "claim", "persistentVolumeClaim": {"claimName": claim}}],
            "terminationGracePeriodSeconds": 0,
        }
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=300s")
        self.kubectl("cp", f"{name}:/claim", destination)
        self.kubectl("delete", "pod", name)
        return Path(destination)

    @cached_property
    def host(self) -> str:
        """The address at which pods reach a process run `on_network`."""
        if self._context == "minicluster":
            return "10.244.0.1"
        (network,) = json.loads(run("docker", "network", "inspect", "kind").stdout)
        return next(c["Gateway"] for c in network["IPAM"]["Config"] if "." in c["Subnet"])

    @property
    def on_network(self) -> list[str]:
        """Put before a command, this lets it listen on `host` and connect to it."""
        return [_MINICLUSTER, "exec"] if self._context == "minicluster" else []

    def start(self, *command, **options):
        """Run a command `on_network`, in the background."""
        return self._exit.enter_context(started(*self.on_network, *command, **options))

    def expose(self, port) -> str:
        """Let pods reach a server on this machine's loopback. Returns their `host:port` for it."""
        relay = Path(self._exit.enter_context(tempfile.TemporaryDirectory())) / "relay"
        outer = started("socat", f"UNIX-LISTEN:{relay},fork", f"TCP:127.0.0.1:{port}")
        self._exit.enter_context(outer)
        inner = free_port()
        self.start("socat", f"TCP-LISTEN:{inner},bind={self.host},fork", f"UNIX-CONNECT:{relay}")
        listening = [*self.on_network, "ss", "-Hltn", f"sport = :{inner}"]
        wait_until(lambda: relay.exists() and run(*listening).stdout, "the relay")
        return f"{self.host}:{inner}"

    @cached_property
    def _context(self) -> str:
        return self.kubectl("config", "current-context").stdout.strip()

    def _build_with_docker(self, name, folder, environment) -> str:
        registry = os.environ.get("TEST_REGISTRY")
        assert registry or self._context.startswith("kind-"), (
            "Set TEST_REGISTRY to a registry that this cluster pulls from, or use kind."
        )
        name = f"{registry}/{name}" if registry else name
        with tempfile.TemporaryDirectory() as temporary:
            context = Path(temporary)
            copy_checkout(context / "plugin")
            shutil.copytree(folder, context / "project")
            pins = "dev" if environment == ".venv" else environment
            shutil.copy(ROOT / "requirements" / f"{pins}.txt", context / "requirements.txt")
            recipe = Path(__file__).with_name("Dockerfile").read_text()
            recipe += "".join(f'ENV {key}="{value}"\n' for key, value in _IMAGE_ENV.items())
            (context / "Dockerfile").write_text(recipe)
            run("docker", "build", "-t", name, context)
        self._exit.callback(run, "docker", "rmi", name)
        if registry:
            run("docker", "push", name)
        else:
            run("kind", "load", "docker-image", name, "--name", self._context.removeprefix("kind-"))
        return name
