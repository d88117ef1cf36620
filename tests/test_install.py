"""Installed as users install it, outside the checkout, the plugin compiles the example."""

import sys
import sysconfig
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.processes import ROOT, copy_checkout, run
from tests.support.project import Project

pytestmark = pytest.mark.slow

UV = ROOT / ".venvs" / "uv" / "bin" / "uv"
COMMIT = {"KEDRO_CONFIG_COMMIT_ID": "0000000"}


@pytest.fixture
def source(tmp_path):
    return copy_checkout(tmp_path / "source")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return Project.example(tmp_path_factory.mktemp("checkout")).compile(env=COMMIT).read_text()


def install(requirement, venv: Path) -> Path:
    """A new environment with the plugin and only what it declares, at the pinned versions."""
    run(UV, "venv", "--python", sys.executable, venv)
    pins = ROOT / "requirements" / "dev.txt"
    run(UV, "pip", "install", "--python", venv, "--constraints", pins, requirement)
    return venv / "bin" / "python"


def compile_the_example(python: Path, folder: Path) -> str:
    # The example's own libraries are borrowed. A folder added this way brings no editable install.
    site = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").stdout
    Path(site.strip(), "libraries.pth").write_text(sysconfig.get_path("purelib"))
    project = replace(Project.example(folder), python=python)
    project.kedro("airflow-k8s", "compile", env=COMMIT)
    return project.read("dags/flights.py")


def test_a_wheel_holds_everything_and_compiles_the_example(
    source, expected, make_project, tmp_path
):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    code = {p.relative_to(source).as_posix() for p in source.glob("kedro_airflow_k8s/**/*.*")}
    code |= {f"kedro_airflow_k8s/{p.relative_to(source)}" for p in source.glob("templates/**/*.*")}
    with zipfile.ZipFile(wheel) as archive:
        assert code - set(archive.namelist()) == set()

    python = install(wheel, tmp_path / "venv")
    # Before any library is borrowed: the declared dependencies are enough.
    bare = replace(make_project(), python=python)
    bare.cli("--help")
    bare.compile()
    bare.cli("run-local")
    assert compile_the_example(python, tmp_path / "flights") == expected


def test_an_install_from_a_git_url_compiles_the_example(source, expected, tmp_path):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *command, cwd=source)
    python = install(f"kedro-airflow-k8s @ git+{source.as_uri()}", tmp_path / "venv")
    assert compile_the_example(python, tmp_path / "flights") == expected
