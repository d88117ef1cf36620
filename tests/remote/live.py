"""A real Airflow, a cluster and a Kedro project, and what the live tests do with them."""

import json
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.header import Header
from kedro_airflow_k8s.remote.job import AirflowConnection, PipelineJob
from tests.support.airflow_server import PASSWORD, AirflowServer
from tests.support.cluster import Cluster
from tests.support.processes import started, wait_until
from tests.support.project import Project
from tests.support.s3 import S3Server

NODES = """
    import pathlib
    import time

    def greet(word):
        print(f"The word is {word}", flush=True)
        return word

    def explode(word):
        raise ValueError(f"cannot stand {word}")

    def hold(word):
        # The pod operator logs a line only once it has seen the next.
        print(f"Holding {word}", "on", sep="\\n", flush=True)
        while not pathlib.Path("/tmp/go").exists():
            time.sleep(0.1)
        return word

    def one(function, name, tags=()):
        return Pipeline([node(function, "params:word", name + "_out", name=name, tags=tags)])

    pipelines = {
        "__default__": one(greet, "greet"),
        "gated": one(greet, "greet") + Pipeline([node(hold, "greet_out", "held", name="hold")]),
        "holder": one(hold, "train", "resources.gpu"),
        "trainer": one(greet, "train", "resources.gpu"),
        "held": one(greet, "train", "resources.gpu"),
        "producer": Pipeline([node(greet, "params:word", "note", name="write")]),
        "consumer": Pipeline([node(greet, "note", "read_out", name="read")]),
    }
"""

# A compiled DAG as it looks from outside, with tasks that are much cheaper than pods.
_SKETCH = """\
# A DAG for Airflow.
{header}
from datetime import datetime
from airflow.providers.common.compat.sdk import DAG, BaseOperator, Param
try:
    from airflow.providers.standard.operators.bash import BashOperator as Bash
    from airflow.providers.standard.operators.empty import EmptyOperator as Empty
except ImportError:
    from airflow.operators.bash import BashOperator as Bash
    from airflow.operators.empty import EmptyOperator as Empty

with DAG(
    {dag_id!r},
    schedule={schedule!r},
    start_date=datetime(2024, 1, 1),
    catchup=False,
    max_active_runs=1,
    params={{"kedro_cache": Param(False, const=False)}},
    doc_md="Content hash: `{hash}`",
):
    {tasks}
"""


@dataclass
class Background:
    process: subprocess.Popen
    path: Path

    @property
    def printed(self):
        return self.path.read_text()

    def prints(self, text):
        wait_until(lambda: self.process.poll() is not None or text in self.printed, repr(text))
        assert text in self.printed

    def exits_with(self, status):
        assert self.process.wait(600) == status, self.printed


@dataclass
class Live:
    server: AirflowServer
    cluster: Cluster
    project: Project

    @classmethod
    def deploy(cls, server, cluster, project, name, **settings):
        """Build the image of a one-task project, whose DAG is `name` on this Airflow."""
        access = {"host": server.url, "output": str(server.dags), "access": {"timeout": 300}}
        project.configure(access, run_name=name, cron_expression=None, grouping="single")
        project.configure(**settings)
        cluster.deploy(project)
        login = {"airflow": {"username": "admin", "password": PASSWORD}}
        project.write("conf/local/credentials.yml", login)
        return cls(server, cluster, project)

    @cached_property
    def connection(self):
        return self.connect()

    def connect(self, url=None, username="admin"):
        return AirflowConnection(
            url or self.server.url,
            dag_folder=self.server.dags,
            username=username,
            password=PASSWORD,
            timeout=300,
        )

    def cli(self, line, **options):
        return self.project.cli(*line.split(), **options)

    def json(self, line):
        return json.loads(self.cli(f"{line} --json").stdout)

    @contextmanager
    def background(self, line):
        path = Path(tempfile.mkdtemp(dir=self.project.path.parent)) / "output"
        with (
            path.open("w") as output,
            started(
                *(self.project.python, "-m", "kedro_airflow_k8s", *line.split()),
                cwd=self.project.path,
                stdout=output,
                stderr=subprocess.STDOUT,
                # A shell's background jobs ignore Ctrl-C, and pass that on.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
            ) as process,
        ):
            yield Background(process, path)

    def job(self, template_path=None, **options):
        options.setdefault("connection", self.connection)
        return PipelineJob("A test", template_path, **options)

    def get(self, dag_id, run_id):
        return PipelineJob.get(dag_id, run_id, connection=self.connection)

    def sketch(self, dag_id, tasks="Empty(task_id='final')", schedule=None, pools=None):
        content_hash = digest([tasks, schedule])
        header = Header(dag_id, "__default__", content_hash, bool(schedule), pools or {})
        source = _SKETCH.format(
            header=header.comment(),
            dag_id=dag_id,
            schedule=schedule,
            hash=content_hash,
            tasks=tasks,
        )
        path = self.project.path.parent / f"{dag_id}.py"
        path.write_text(source)
        return path

    def pods(self, selector):
        return self.cluster.get("pods", "-l", selector)

    def running_pod(self, selector):
        def running():
            return [pod for pod in self.pods(selector) if pod["status"]["phase"] == "Running"]

        return wait_until(running, f"a pod with {selector}")[0]

    def release(self, selector):
        """Let the node `hold` return."""
        name = self.running_pod(selector)["metadata"]["name"]
        # The pod may end before `touch` has.
        self.cluster.kubectl("exec", name, "--", "touch", "/tmp/go", check=False)

    @contextmanager
    def gpu(self, resource):
        """One unit of a made-up device, on one cluster node."""
        untainted = [each for each in self.cluster.get("nodes") if not each["spec"].get("taints")]
        node = untainted[-1]["metadata"]["name"]

        def offer(count):
            patch = json.dumps(
                {"status": {key: {resource: count} for key in ("capacity", "allocatable")}}
            )
            self.cluster.kubectl("patch", "node", node, "--subresource=status", "-p", patch)

        offer("1")
        try:
            yield
        finally:
            offer(None)


def shipping_through(s3: S3Server, cluster: Cluster, project: Project) -> None:
    """Pods and this machine each get the store's keys as Kedro's credentials `lake`."""
    user = s3.user("runs")
    keys = {"key": user.key, "secret": user.secret}
    in_pods = keys | {"endpoint_url": f"http://{cluster.expose(s3.port)}"}
    literals = (f"--from-literal={key}={value}" for key, value in in_pods.items())
    cluster.kubectl("create", "secret", "generic", "lake", *literals)
    project.write(
        "conf/local/credentials_lake.yml", {"lake": keys | {"endpoint_url": user.endpoint}}
    )
    project.configure(
        code={"ship": True},
        credentials={"lake": {"secret": "lake"}},
        storage={"url": "s3://bucket/runs", "credentials": "lake"},
    )


def states(job):
    return {task.task_id: task.state for task in job.status().tasks}


def attempts(job):
    return {task.task_id: task.attempt for task in job.status().tasks}


def reach(job, task_id, state):
    wait_until(lambda: states(job).get(task_id) == state, f"{task_id} to be {state}")


def ending(job):
    *_, last = job.watch(timeout=600)
    return last.run.state
