"""A project, an image that stays as it was built, and their tasks, without a cluster."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from kedro_airflow_k8s.contract.events import EVENT_MARK
from kedro_airflow_k8s.contract.hashes import store_folder
from kedro_airflow_k8s.contract.names import CHECK_TASK
from kedro_airflow_k8s.contract.payload import Payload, RunSpec
from kedro_airflow_k8s.views.deployed import read_deployed
from tests.support.commands import Outcome
from tests.support.project import Project

NODES = """
    def first(word):
        print("First: A", word)
        return word

    def second(word):
        print("Second: A")
        return word

    pipeline = Pipeline([
        node(first, "params:word", "x", name="first"),
        node(second, "x", "y", name="second"),
    ])
"""
SOURCE = "src/tiny/nodes.py"


class Deployed:
    def __init__(self, commands, project, **settings):
        self._commands, self.project = commands, project
        self.store = self._folder()
        project.configure(grouping="none", volume={"disabled": True})
        project.configure(storage={"url": f"file://{self.store}"}, **settings)
        self.image = Project(self._copy(project))

    def cli(self, *arguments, **options) -> Outcome:
        return self._commands(self.project, *arguments, **options)

    def upload(self, **options) -> Outcome:
        done = self.cli("upload-pipeline", "-o", "dags", **options)
        self.workflow = read_deployed(self.project.read("dags/tiny.py")).workflow
        return done

    @property
    def archive(self) -> Path:
        """That of the DAG that was uploaded last."""
        return self.archives[self.workflow.project.code.archive]

    @property
    def archives(self) -> dict[str, Path]:
        return {file.name[:64]: file for file in self.store.glob("*/code/*.tar.gz")}

    def task(self, task, key="run", check=True, env=None, **run) -> Outcome:
        """Run it in a fresh copy of the image. `{image}` in a variable stands for that copy."""
        pod, spec = Project(self._copy(self.image)), self.workflow.spec_of(task)
        if task == CHECK_TASK:
            spec = replace(spec, verdict=str(self.store / "verdict"))
        run = {"commit": self.workflow.dag.commit} | run
        own = RunSpec(store_folder("tiny"), store_folder(key, "tiny"), **run)
        arguments = Payload(self.workflow.project, spec, own).arguments()
        env = {name: value.format(image=pod.path) for name, value in (env or {}).items()}
        env.setdefault("TMPDIR", str(self._folder()))
        if env.keys() & {"PYTHONPATH", "KEDRO_LOGGING_CONFIG"}:
            # Python and Kedro read these only as they start.
            done = pod.module("kedro_airflow_k8s.runtime", *arguments, check=check, env=env)
            return Outcome(done.returncode, done.stdout + done.stderr)
        return self._commands(pod, "task", *arguments, check=check, env=env)

    def failure(self, task, **options) -> str:
        """The one error with which the task ends, before any node has started."""
        done = self.task(task, check=False, **options)
        assert done.status == 1 and not done.ran and "Traceback" not in done.output, done.output
        return done.output.partition("Error: ")[2].partition(EVENT_MARK)[0]

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.project.path.parent))

    def _copy(self, project) -> Path:
        return Path(shutil.copytree(project.path, self._folder(), True, dirs_exist_ok=True))


def listed(commands, project) -> dict:
    """What `code list` says, with the files as a set of paths."""
    output = commands(project, "code", "list", "--json").output
    said = json.loads(output[output.index("{") :])
    return said | {"files": {each["path"] for each in said["files"]}}
