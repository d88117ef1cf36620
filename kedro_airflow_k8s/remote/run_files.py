"""Lists and copies the files of a folder that a run wrote to: in a store, or on a volume."""

import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Protocol

from kedro_airflow_k8s.contract.pods import MAIN_CONTAINER, Manifest, main_container
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import file_system
from kedro_airflow_k8s.remote import upload

Advance = Callable[[int], object]
"""Is told of each block of bytes that has arrived."""

_BLOCK = 4 << 20
_POD_SECONDS = 6 * 3600
_LIST = """
import json, os, sys
os.chdir(sys.argv[1])
names = (os.path.join(top, name) for top, _, names in os.walk(sys.argv[2]) for name in names)
print(json.dumps({os.path.normpath(n): os.path.getsize(n) for n in names if os.path.isfile(n)}))
"""
_SEND = """
import json, os, shutil, sys
os.chdir(sys.argv[1])
for name in json.load(sys.stdin):
    with open(name, "rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
"""
_DELETE = """
import os, shutil, sys
os.chdir(sys.argv[1])
if os.path.exists(sys.argv[2]):
    shutil.rmtree(sys.argv[2])
"""


class RunFiles(Protocol):
    def sizes(self, folder: str) -> dict[str, int]:
        """The files in a folder, at any depth, by their paths from the root."""

    def copy(
        self, targets: Mapping[str, Path], sizes: Mapping[str, int], advance: Advance
    ) -> None: ...


class StoreFiles:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def sizes(self, folder: str) -> dict[str, int]:
        with upload.explaining("listed", self._url):
            fs, root = file_system(self._url)
            fs.invalidate_cache()
            found = fs.find(f"{root}/{folder}", detail=True)
        return {
            name[len(root) + 1 :]: each["size"] for name, each in found.items() if name[-1] != "/"
        }

    def copy(self, targets: Mapping[str, Path], sizes: Mapping[str, int], advance: Advance) -> None:
        fs, root = file_system(self._url)
        for name, target in targets.items():
            with (
                upload.explaining("read", f"{self._url}/{name}"),
                fs.open(f"{root}/{name}") as file,
            ):
                _receive(file, sizes[name], target, advance)


class VolumeFiles:
    """Reads a claim through a short-lived pod, with the user's kubectl."""

    def __init__(self, pod: Manifest, claim: str, mount: str, context: str | None) -> None:
        self._pod, self._claim, self._mount = pod, claim, mount
        self._name = f"kedro-fetch-{secrets.token_hex(4)}"
        self._namespace = pod["metadata"]["namespace"]
        chosen = [f"--context={context}"] if context else []
        self._kubectl = ["kubectl", *chosen, f"--namespace={self._namespace}"]

    @contextmanager
    def opened(self, timeout: int) -> Iterator["VolumeFiles"]:
        self._require_claim()
        self._pod["metadata"]["name"] = self._name
        # Should this process be killed, the pod still ends.
        self._pod["spec"] |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
        main_container(self._pod)["args"] = [
            "python",
            "-c",
            f"import time; time.sleep({_POD_SECONDS})",
        ]
        try:
            self._run(
                "create",
                "-f",
                "-",
                given=json.dumps({"apiVersion": "v1", "kind": "Pod", **self._pod}),
            )
            self._await_start(timeout)
            yield self
        finally:
            with suppress(PluginError):
                self._run("delete", "pod", self._name, "--wait=false")

    def sizes(self, folder: str) -> dict[str, int]:
        return dict(json.loads(self._run(*self._python(_LIST, folder or "."))))

    def copy(self, targets: Mapping[str, Path], sizes: Mapping[str, int], advance: Advance) -> None:
        command = [*self._kubectl, *self._python(_SEND)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
            assert sender.stdin and sender.stdout
            try:
                with suppress(BrokenPipeError), sender.stdin:
                    sender.stdin.write(json.dumps(list(targets)).encode())
                for name, target in targets.items():
                    _receive(sender.stdout, sizes[name], target, advance)
                if sender.stdout.read(1):
                    raise PluginError("A file grew while it was copied. Fetch it again.")
            finally:
                sender.kill()

    def delete(self, folder: str) -> None:
        self._run(*self._python(_DELETE, folder))

    def _python(self, script: str, *arguments: str) -> list[str]:
        python = ["python", "-c", script, self._mount, *arguments]
        return ["exec", "-i", self._name, "-c", MAIN_CONTAINER, "--", *python]

    def _require_claim(self) -> None:
        if not shutil.which("kubectl"):
            raise PluginError(
                f"The run's files are on the claim {self._claim}. Install kubectl to read it, or "
                "set `storage.url` for later runs."
            )
        # With no cluster, kubectl would try localhost.
        self._run("config", "view", "--minify")
        if not self._run("get", "pvc", "--ignore-not-found", "-o", "name", "--", self._claim):
            raise PluginError(
                f"The run's files are gone: the namespace {self._namespace} has no claim "
                f"{self._claim}. It is deleted after `storage.keep_days`, or at once if it holds "
                "no result. If kubectl points at another cluster, give --context."
            )

    def _await_start(self, timeout: int) -> None:
        deadline = time.monotonic() + timeout
        while True:
            status = json.loads(self._run("get", "pod", self._name, "-o", "json"))["status"]
            states = [each["state"] for each in status.get("containerStatuses", [])]
            if states and all("running" in state for state in states):
                return
            notes = [*(note for s in states for note in s.values()), *status.get("conditions", [])]
            is_stuck = any(
                note.get("reason", "").startswith(("Err", "ImagePull", "CreateCon"))
                for note in notes
            )
            if (
                is_stuck
                or status["phase"] in ("Failed", "Succeeded")
                or time.monotonic() > deadline
            ):
                cause = next(filter(None, (note.get("message") for note in notes)), status["phase"])
                raise PluginError(
                    f"The pod that reads the claim {self._claim} did not start: {cause}"
                )
            time.sleep(0.3)

    def _run(self, *arguments: str, given: str = "") -> str:
        done = subprocess.run(
            [*self._kubectl, *arguments], input=given, capture_output=True, text=True
        )
        if done.returncode:
            raise PluginError(
                f"The claim {self._claim} cannot be read. kubectl says: {done.stderr.strip()}\n"
                "It needs a cluster, and the rights to get claims and to create, get, exec and "
                f"delete pods in {self._namespace}."
            )
        return done.stdout


def _receive(source: IO[bytes], size: int, target: Path, advance: Advance) -> None:
    """Write the next `size` bytes to the file, which appears whole or not at all."""
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            while size:
                if not (block := source.read(min(size, _BLOCK))):
                    raise PluginError(f"The copy of {target.name} ended early. Fetch it again.")
                size -= file.write(block)
                advance(len(block))
        os.replace(draft, target)
    except OSError as error:
        raise PluginError(f"{target} cannot be fetched: {error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
