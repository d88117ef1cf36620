"""A cluster installs what the project needs, in the versions that the project has."""

import shlex
import sys
import tarfile
from functools import partial
from importlib import metadata
from types import SimpleNamespace

import pytest

from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.contract.version import PYTHON
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.project.lock import lock
from kedro_airflow_k8s.runtime.cluster_versions import ProjectVersions
from kedro_airflow_k8s.spark import backend_of
from tests.spark import packages
from tests.spark.projects import ONLY_SPARK
from tests.support.graphs import plan_of, step
from tests.support.processes import run

EMR = {"type": "emr", "artifacts_path": "s3://bucket/code"}
GIT = {"url": "https://git.invalid/own.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
PINS = ["delta-spark==3.3.0", "numpy==2.1", "pyarrow==18"]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Adds a package to an environment that has Spark 3.5 and some that no project needs."""
    site = tmp_path / "site"
    monkeypatch.setattr(
        metadata, "distributions", partial(metadata.distributions, path=[str(site)])
    )
    install = partial(packages.install, site)
    install("pyspark", "3.5.5", "py4j", "numpy; extra == 'ml'", "pyarrow; extra == 'sql'")
    install("delta-spark", "3.3.0", "pyspark>=3.5.3,<3.6", "appnope; sys_platform == 'darwin'")
    for name, version in {"numpy": "2.1", "pyarrow": "18", "appnope": "1", "jupyter": "1"}.items():
        install(name, version)
    return install


@pytest.fixture
def lock_of(tmp_path, install):
    def lock_of(requirements=None, pyproject="", ignored=(), classes=(), **files):
        files |= {"requirements": requirements} if requirements else {}
        for name, text in files.items():
            (tmp_path / f"{name}.txt").write_text(text)
        (tmp_path / "pyproject.toml").write_text(pyproject)
        return lock(SimpleNamespace(path=tmp_path, source_folder="src"), [], ignored, classes)

    return lock_of


@pytest.mark.parametrize(
    "files",
    [
        {"requirements": "pyspark[sql,ml]==3.5.5\nDelta_Spark\n-e .\nkedro-airflow-k8s[emr]"},
        {"requirements": "-r base.txt  # all", "base": "delta-spark\n-r base.txt\npyspark[sql,ml]"},
        {"pyproject": "[project]\ndependencies = ['pyspark[ml,sql]', 'delta-spark']"},
        {
            "requirements": "-e .[spark]",
            "pyproject": "[project.optional-dependencies]\n"
            "spark = ['pyspark[ml,sql]', 'delta-spark']\ndev = ['jupyter']",
        },
        {
            "requirements": "-e .[All]",
            "pyproject": "[project]\nname = 'tiny'\n[project.optional-dependencies]\n"
            "all = ['Tiny[Big_Data,all]', 'delta-spark']\nbig-data = ['pyspark[ml,sql]']",
        },
        {
            "pyproject": "project.dynamic = ['dependencies']\n"
            "tool.setuptools.dynamic.dependencies.file = ['base.txt']",
            "base": "delta-spark\npyspark[sql,ml]",
        },
        {
            "requirements": "-e git+ssh://git@git.invalid/tiny.git@abc#egg=tiny",
            "pyproject": "project = {name='tiny', dependencies=['pyspark[ml,sql]', 'delta-spark']}",
        },
        {
            "pyproject": "[tool.poetry.dependencies]\npython = '^3.10'\ndelta-spark = '^3'\n"
            "pyspark = {version = '~3.5', extras = ['sql', 'ml']}\n"
            "appnope = {version = '*', platform = 'darwin'}\nrare = {optional = true}\n"
            "old = [{python = '<3.10'}, {python = '~3.8 || 3.9'}, {markers = 'os_name == \"nt\"', "
            "platform = 'win32'}]\n"
            "[tool.poetry.group.dev.dependencies]\njupyter = '*'"
        },
    ],
)
def test_every_kind_of_project_gets_its_versions_and_pysparks_extras_without_pyspark(
    lock_of, files
):
    locked = lock_of(**files)
    names = [line.lower().replace("_", "-") for line in locked.requirements]
    assert (names, locked.constraints) == (["delta-spark", "numpy", "pyarrow"], PINS)
    assert (locked.spark, locked.paths, locked.warnings) == ("3.5.5", {}, ())


def test_hashes_and_pips_options_are_kept(lock_of):
    lines = [
        "--require-hashes",
        "-i https://index.invalid --pre",
        "numpy==2.1 \\\n --hash=sha256:0",
    ]
    locked = lock_of("\n".join([*lines, "pyspark==3.5.5 --hash=sha256:1"]))
    assert (locked.options, locked.hashed) == ([lines[1]], ["numpy==2.1 --hash=sha256:0"])


def test_a_constraints_hash_is_kept_if_its_package_is_needed(lock_of):
    locked = lock_of("-c c.txt\nnumpy", c="numpy==2.1 --hash=sha256:0\njupyter==1 --hash=sha256:1")
    assert locked.hashed == ["numpy==2.1 --hash=sha256:0"]


def test_dependencies_that_a_build_computes_come_from_the_installed_project(lock_of, install):
    install("tiny", "1", "numpy", "pyarrow; extra == 'io'", "jupyter; extra == 'dev'")
    described = "project = {name = 'tiny', dynamic = ['dependencies', 'optional-dependencies']}"
    assert lock_of(None, described).requirements == ["numpy"]
    assert lock_of(".[io]", described).requirements == ["numpy", "pyarrow"]


def test_a_login_is_warned_of_once_unless_pip_takes_it_from_a_variable(lock_of):
    lines = "-i https://bob:{0}@one.invalid\n--extra-index-url https://{0}@two.invalid/a\nnumpy"
    (warning,) = lock_of(lines.format("hunter2")).warnings
    assert "'one.invalid', 'two.invalid'" in warning and "hunter2" not in warning
    assert not lock_of(lines.format("${TOKEN}")).warnings


def test_a_dataset_class_that_the_cluster_would_lack_is_warned_of(lock_of, install, tmp_path):
    install("kedro-datasets", "9")
    install("our-io", "1")
    (tmp_path / "site/our_io-1.dist-info/top_level.txt").write_text("ours")
    classes = ["MemoryDataset", "spark.SparkDataset", "ours.TableDataset", "tiny.OwnDataset"]
    (warning,) = lock_of(classes=classes).warnings
    assert "requirements lack 'kedro-datasets', 'our-io', so" in warning
    assert not lock_of("kedro-datasets", ignored=["our_io"], classes=classes).warnings


def test_what_only_poetry_or_uv_could_find_is_no_error_if_the_cluster_does_not_need_it(lock_of):
    assert not lock_of(None, "tool.poetry.dependencies.lab = '*'", ignored=["lab"]).requirements
    for_mac = "project.dependencies = ['own; sys_platform == \"darwin\"']"
    assert not lock_of(None, f"{for_mac}\ntool.uv.sources.own.index = 'x'").warnings


def test_paths_from_the_root_of_a_uv_workspace_are_understood(lock_of, install, tmp_path):
    common = tmp_path.parent / "common"
    install("common", "1", origin={"url": common.as_uri()})
    assert list(lock_of(f"-e ./common\n-e ./{tmp_path.name}").paths) == [common]


@pytest.mark.parametrize(
    ("files", "spark"),
    [
        ({"requirements": "pyspark<3.5"}, "3.4.99"),
        ({"requirements": "pyspark", "pyproject": "project.dependencies = ['pyspark>=4']"}, "4"),
        ({"requirements": "pyspark>=4\ndelta-spark", "ignored": ["pyspark"]}, "3.5.5"),
    ],
)
def test_the_projects_spark_is_one_that_its_requirements_allow(lock_of, files, spark):
    assert lock_of(**files).spark == spark


def test_a_pin_holds_only_where_that_version_can_be_installed(lock_of, install):
    install("torch", "2.9+cpu", python=">=3.12")
    assert lock_of("torch").constraints == ['torch==2.9; python_full_version >= "3.12"']


def test_what_the_environment_lacks_is_left_to_pip_with_a_warning(lock_of, install):
    locked = lock_of("absent\npyarrow\nwinonly; os_name == 'nt'\n-c c.txt", c="absent<9")
    assert locked.constraints == ["absent<9", "pyarrow==18"]
    assert "absent" in locked.requirements
    assert "requirements 'absent', so" in locked.warnings[0]
    answered = lock_of("absent\njupyter", ignored=["absent", "Jupyter"])
    assert (answered.requirements, answered.warnings) == ([], ())


def test_an_environment_that_contradicts_itself_locks_only_kedro(lock_of, install):
    install("kedro", "1.1")
    install("old", "1", "numpy<2")
    locked = lock_of("kedro\nold\npyarrow")
    assert locked.constraints == ["kedro==1.1"]
    assert "requirements 'numpy<2 (it has 2.1)', so" in locked.warnings[0]


def test_requirements_txt_decides_a_version_that_both_files_give(lock_of):
    locked = lock_of("numpy>=2", "[project]\ndependencies = ['numpy==1.0']")
    assert (locked.constraints, locked.warnings) == (["numpy==2.1"], ())


@pytest.mark.parametrize("inner", ["", "subdirectory=lib"])
@pytest.mark.parametrize(
    "line", ["own @ git+{}@main#{}", "git+{}@release/1.2#egg=own&{}", "-e git+{}@a/b#{}", "own"]
)
def test_a_package_from_git_is_locked_to_its_commit(lock_of, install, line, inner):
    install("own", "1", origin=GIT | {"subdirectory": inner.partition("=")[2]})
    locked = lock_of(line.format(GIT["url"], inner))
    assert locked.requirements == ["own", f"own @ git+{GIT['url']}@abc#{inner}".rstrip("#")]
    assert locked.constraints == []


def test_a_local_package_is_found_by_path_or_by_name_but_condas_is_not_local(
    lock_of, install, tmp_path
):
    folder = tmp_path / "libs" / "own"
    install("own", "1", "numpy", "built", origin={"url": folder.as_uri(), "dir_info": {}})
    install("built", "2", origin={"url": "file:///feedstock/work"}, by="conda")
    for line in ("-e ./libs/own", "own", f"own @ {folder.as_uri()}"):
        locked = lock_of(line)
        assert (list(locked.paths), locked.requirements) == ([folder], ["own"])
        assert locked.constraints == ["built==2", "numpy==2.1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"requirements": "pandas=2.1"}, "`pandas=2.1` is not one that pip reads"),
        ({"pyproject": "tool.poetry.dependencies.own.platform = 'linux'"}, "'own' are not"),
        ({"pyproject": "tool.poetry.dependencies.own.python = '^3.10'"}, "'own' are not"),
        ({"requirements": "-r gone.txt"}, "include gone.txt, which does not exist"),
        ({"requirements": "pyspark>=4\ndelta-spark"}, "together need pyspark<3.6,>=3.5.3,>=4"),
        ({"pyproject": "[tool.poetry.dependencies]\nown = '^1'"}, "'own' are not installed"),
        (
            {"pyproject": "project.dependencies = ['own']\ntool.uv.sources.own.path = 'a'"},
            "'own' are not installed",
        ),
    ],
)
def test_requirements_that_cannot_be_locked_are_named(lock_of, files, message):
    with pytest.raises(PluginError, match=message):
        lock_of(**files)


@pytest.fixture
def project(make_project):
    project = make_project(ONLY_SPARK, parameters="count: 1")
    project.configure(spark=EMR)
    return project


def test_a_package_beside_the_project_is_packed_and_a_missing_one_is_an_error(project, commands):
    project.write("requirements.txt", "-e ../common[fast]")
    error = commands(project, "compile", check=False).output
    assert "common, which cannot be sent to the Spark cluster: it does not exist" in error
    assert not (project.path / "dags").exists()

    for name in ("pyproject.toml", "common.py", "build/lib/common.py", ".venv/pyvenv.cfg"):
        project.write(f"../common/{name}", "")
    commands(project, "compile")
    files = lock_in(project)
    assert [name for name in files if "/" in name] == [
        "neighbours/common/common.py",
        "neighbours/common/pyproject.toml",
    ]
    assert files["requirements.txt"] == b"./.lock/neighbours/common[fast]\n"


def lock_in(project) -> dict[str, bytes]:
    with tarfile.open(next(project.path.glob("dags/*.tar.gz"))) as archive:
        names = (name for name in archive.getnames() if name.startswith(".lock/"))
        return {name.removeprefix(".lock/"): archive.extractfile(name).read() for name in names}


@pytest.mark.parametrize(
    ("folder", "has_git"), [("libs/own", True), ("../own", True), ("../own", False)]
)
def test_a_local_package_goes_without_what_git_or_docker_leaves_out(
    project, commands, folder, has_git
):
    project.write("requirements.txt", f"-e {folder}")
    project.write(".dockerignore", "libs\n**/data\n**/*.md")
    project.write(f"{folder}/.gitignore", "secrets.toml")
    kept = [".gitignore", "README.md", "own.py", "pyproject.toml"]
    for name in (*kept[1:], "secrets.toml", "data/people.csv", "conf/local/globals.yml"):
        project.write(f"{folder}/{name}", "")
    if has_git:
        run("git", "init", cwd=project.path / folder)
    commands(project, "compile")
    assert [name.partition("/own/")[2] for name in lock_in(project) if "/" in name] == kept


def test_wheels_are_packed_wherever_they_are_named_and_without_their_folders(
    project, commands, tmp_path
):
    packages.write_wheel(project.path / "wheels", "one")
    packages.write_wheel(project.path / "more/wheels", "two")
    far, _ = packages.write_wheel(tmp_path / "home/alice", "three")
    project.write("requirements.txt", f"--no-index --find-links wheels\n-r more/base.txt\n{far}")
    project.write("more/base.txt", "-f wheels\n-f /opt/wheels")
    commands(project, "compile")
    files = lock_in(project)
    wheels = [f"wheels/{name}-99-py3-none-any.whl" for name in ("one", "three", "two")]
    assert [name for name in files if "/" in name] == wheels
    lines = ["--no-index", "-f /opt/wheels", "-f ./.lock/wheels", f"./.lock/{wheels[1]}"]
    assert files["requirements.txt"].decode().splitlines() == lines


@pytest.mark.slow
def test_the_runtime_is_installed_from_the_projects_index_and_with_its_pins(project, tmp_path):
    def offer(name, version, *requires):
        packages.write_wheel(project.path / "wheels", name, requires, version)

    for name in ("kedro", "cloudpickle", "packaging", "psutil"):
        offer(name, metadata.version(name))
    for version in ("1", "2"):
        offer("fsspec", version)
        offer("s3fs", version, f"fsspec=={version}")
    project.write("requirements.txt", "--no-index -f wheels\nfsspec==1")
    project.configure(storage={"url": "s3://bucket/runs"}, spark={"python": sys.executable})
    project.cli("compile")
    (archive,), (script,) = project.path.glob("dags/*.tar.gz"), project.path.glob("dags/*.sh")
    url = f"{EMR['artifacts_path']}/{archive.name}"
    script.write_text(script.read_text().replace(url, shlex.quote(str(archive))))
    run("env", f"PROJECT_HOME={tmp_path / 'opt'}", "bash", script)

    installed = {each.stem for each in tmp_path.glob("opt/.venv/lib/*/*/*.dist-info")}
    assert {"fsspec-1", "s3fs-1"} <= installed


def test_a_release_whose_spark_the_project_rules_out_is_a_compile_error(project, commands):
    project.write("requirements.txt", "pyspark>=4")
    refused = commands(project, "compile", check=False)
    assert refused.status == 1
    assert (
        "emr-7.5.0: The cluster has Spark 3.5, and the project needs pyspark>=4" in refused.output
    )
    project.configure(code={"ignore_requirements": ["pyspark"]}, spark={"python": "python3"})
    commands(project, "compile", "--strict")


def test_a_release_is_compared_with_the_spark_of_the_lock(project, commands):
    project.write("requirements.txt", "pyspark==3.5.5")
    project.configure(spark={"python": "python3"})
    commands(project, "compile", "--strict")
    project.write("requirements.txt", "pyspark==4.1.1")
    project.configure(spark={"emr": {"release": "emr-spark-8.0.0"}})
    said = commands(project, "compile").output
    assert "emr-spark-8.0.0: The cluster has Spark 4.0, and the project 4.1" in said


def test_the_settings_tell_the_spark_of_a_new_cluster_of_a_known_release():
    def spark_of(**spark):
        return backend_of(PluginConfig(run_config={"spark": EMR | spark})).release().spark

    assert spark_of(cluster_config={"ReleaseLabel": "emr-spark-8.0.0"}) == "4.0"
    assert spark_of(emr={"release": "emr-9.0.0"}) is None
    assert spark_of(existing_cluster="ours") is None


def test_a_release_with_another_python_is_warned_of_unless_the_interpreter_is_named(
    install, monkeypatch
):
    monkeypatch.setattr("kedro_airflow_k8s.spark.outside.PYTHON", "3.13")
    (warning,) = plan_of([step("S")], spark=EMR).warnings
    assert "has Python 3.11, and the project 3.13" in warning
    assert not plan_of([step("S")], spark=EMR | {"python": "python3.13"}).warnings


@pytest.mark.parametrize(
    ("own", "requirement", "cluster", "outcome"),
    [
        ("3.5.1", "==3.5.1", "3.5.6+amzn.2", None),
        ("4.3.0", "==4.3.0", "4.0.2", "warning"),
        ("4.3.0", ">=3.5.3", "3.5", "warning"),
        ("4.3.0", "", "3.5.6", "warning"),
        ("4.3.0", ">=4", "3.5.6-amzn-2", "error"),
        ("3.5.5", "~=3.5", "4.0.0.dev0", "error"),
    ],
)
def test_only_a_major_version_that_the_project_rules_out_fails(own, requirement, cluster, outcome):
    versions = ProjectVersions(PYTHON, own, requirement)
    try:
        versions.refuse_other_spark(cluster)
        found = "warning" if list(versions.differences([PYTHON], cluster)) else None
    except PluginError:
        found = "error"
    assert found == outcome


@pytest.mark.slow
def test_compiling_warns_of_a_requirement_that_it_cannot_pin(make_project):
    project = make_project(ONLY_SPARK, files={"requirements.txt": "not-installed-here"})
    project.configure(spark=EMR)

    assert "lacks the project's requirements 'not-installed-here'" in project.cli("compile").stderr
