"""`--build`, with a real buildah and a real registry on loopback."""

import subprocess

import httpx
import pytest

from tests.shipping.deployed import SOURCE
from tests.support.processes import ROOT, free_port, run, started, wait_until
from tests.support.project import CONFIG

RECIPE = """\
    # Build with: docker build --label team=data -t IMAGE .
    FROM scratch
    COPY requirements.txt setup/ /
    COPY dist/*.whl .condarc /
    COPY . .
    ARG KEDRO_CONFIG_COMMIT_ID
    ENV KEDRO_CONFIG_COMMIT_ID=$KEDRO_CONFIG_COMMIT_ID
"""


@pytest.fixture
def registry(tmp_path):
    address, settings = f"127.0.0.1:{free_port()}", tmp_path / "registry.yml"
    storage = f"storage: {{filesystem: {{rootdirectory: {tmp_path}/registry}}}}"
    settings.write_text(f"version: 0.1\n{storage}\nhttp: {{addr: '{address}'}}\n")
    server = run(ROOT / "tools/registry").stdout.strip()
    with started(server, "serve", settings, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT):
        wait_until(lambda: run("ss", "-Hltn", f"src {address}").stdout, "the registry")
        yield address


def machine(folder, registry):
    """The variables of a machine whose buildah has no image yet."""
    folder.mkdir()
    roots = f'graphroot = "{folder}/graph"\nrunroot = "{folder}/run"'
    (folder / "storage.conf").write_text(f'[storage]\ndriver = "vfs"\n{roots}\n')
    allowed = f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n'
    (folder / "registries.conf").write_text(allowed)
    return {
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
        "BUILDAH_ISOLATION": "chroot",
        "KEDRO_AIRFLOW_K8S_BUILDER": "buildah",
        "KEDRO_CONFIG_COMMIT_ID": "abc1234",
    }


@pytest.mark.slow
def test_an_image_is_built_and_pushed_only_when_what_it_depends_on_has_changed(
    shipping, project, registry, tmp_path
):
    project.write("Dockerfile", RECIPE)
    project.write("requirements.txt", "./libs/own")
    parts = ("setup/os.txt", "dist/lib.whl", ".condarc", "libs/own/own.py", "data/01_raw/z/.zarray")
    for name in parts:
        project.write(name, "")
    project.configure(image=f"{registry}/team/tiny:1")
    laptop, ci = machine(tmp_path / "laptop", registry), machine(tmp_path / "ci", registry)
    images = []

    def builds(name=None, env=laptop):
        if name:
            project.write(name, (project.read(name) if name == SOURCE else "") + "# edited\n")
        said = shipping.cli("upload-pipeline", "-o", "dags", "--build", env=env).output
        images.append(project.read("dags/tiny.py").split('image="')[1].partition('"')[0])
        assert ("Building" in said) == ("Pushed" in said) == (images[-1] not in images[:-1]), said
        return "Building" in said

    assert builds()
    assert not any([builds(), builds(env=ci), builds(SOURCE), builds("sql/x.sql")])
    assert all(map(builds, (*parts, "requirements.txt")))
    project.configure(code={"ship": False})
    assert [builds(), builds("info.log"), builds(SOURCE)] == [True, False, True]

    tags = httpx.get(f"http://{registry}/v2/team/tiny/tags/list").json()["tags"]
    assert {f"{registry}/team/tiny:{tag}" for tag in tags} == set(images)
    built = run("buildah", "inspect", "--type", "image", images[-1], env=laptop).stdout
    assert "KEDRO_CONFIG_COMMIT_ID=abc1234" in built and '"team": "data"' in built

    project.configure(build_image=True)
    project.write(SOURCE, project.read(SOURCE) + "# edited\n")
    assert "Pushed" in shipping.cli("upload-pipeline", "-o", "dags", env=laptop).output
    assert "is up to date" in shipping.cli("plan", "--diff", "dags", env=laptop).output
    deployed = project.read("dags/tiny.py")

    project.write("Dockerfile", "FROM scratch\nCOPY missing /")
    failed = shipping.cli("upload-pipeline", "-o", "dags", "--build", env=laptop, check=False)
    assert failed.status == 1 and "so nothing was deployed" in failed.output
    assert project.read("dags/tiny.py") == deployed


def test_with_the_setting_every_command_names_the_image_by_its_content(commands, project):
    (project.path / CONFIG).unlink()
    commands(project, "init", "--build", "-i", "registry.invalid/tiny", "-o", "dags")

    def image_after(*arguments):
        commands(project, *arguments, env={"PATH": ""})
        return project.read("dags/tiny.py").split('image="')[1].partition('"')[0]

    first = image_after("compile")
    assert first.startswith("registry.invalid/tiny:")
    assert image_after("upload-pipeline", "--no-build") == first
    assert image_after("compile", "--no-build") == first
    assert "is up to date" in commands(project, "compile", "--check", env={"PATH": ""}).output
    project.write(SOURCE, project.read(SOURCE) + "# edited\n")
    assert image_after("compile") != first
    assert image_after("upload-pipeline", "-i", "own:2") == "own:2"
    refused = commands(project, "upload-pipeline", env={"PATH": ""}, check=False)
    assert refused.status == 1 and "needs docker, podman or buildah" in refused.output


def test_each_pipeline_has_the_same_image_alone_as_among_all(commands, make_project):
    source = """
        names = ("__default__", "gpu", "ready")
        pipelines = {n: Pipeline([node(lambda: 1, None, "x", name="first")]) for n in names}
    """
    own = {
        "gpu": {"image": "registry.invalid/gpu"},
        "ready": {"image": "ready:2", "build_image": False},
    }
    shared = {"image": "registry.invalid/tiny", "build_image": True}
    project = make_project(
        source, config={"run_config": shared, "pipelines": own}, files={"Dockerfile": RECIPE}
    )

    def image_in(name):
        return project.read(f"dags/{name}.py").split('image="')[1].partition('"')[0]

    commands(project, "compile", "--all")
    commands(project, "compile", "-p", "gpu", "-d", "alone")
    assert image_in("tiny").startswith("registry.invalid/tiny:")
    assert image_in("tiny-gpu") == image_in("alone") == image_in("tiny").replace("tiny", "gpu")
    assert image_in("tiny-ready") == "ready:2"


def test_a_project_that_has_settings_keeps_them_and_is_told_what_to_add(commands, project):
    before = project.read(CONFIG)
    said = commands(project, "init", "--build").output
    assert project.read(CONFIG) == before and "FROM python" in project.read("Dockerfile")
    assert "Set `build_image: true`" in said


@pytest.mark.parametrize("image", [(), ("-i", "tiny:2"), ("-i", "registry.invalid/tiny")])
def test_init_asks_for_a_registry_if_the_image_names_none(commands, project, image):
    (project.path / CONFIG).unlink()
    said = commands(project, "init", "--build", *image).output
    assert ("in your registry" in said) == ("registry.invalid/tiny" not in image)


@pytest.mark.parametrize(
    ("image", "recipe", "message"),
    [
        ("tiny:1", RECIPE, "'tiny' names no registry"),
        ("registry.invalid/tiny", None, "--build needs a Dockerfile"),
        ("registry.invalid/tiny", RECIPE, "needs docker, podman or buildah on the PATH"),
    ],
)
def test_what_keeps_an_image_from_being_built_is_named(commands, project, image, recipe, message):
    if recipe:
        project.write("Dockerfile", recipe)
    arguments = ("upload-pipeline", "-o", "dags", "-i", image, "--build")
    refused = commands(project, *arguments, env={"PATH": ""}, check=False)
    assert refused.status == 1 and message in refused.output
    assert not (project.path / "dags").exists()


def test_a_dockerfile_need_not_be_in_utf_8(commands, project):
    project.write("Dockerfile", b"# caf\xe9\nFROM scratch\n")
    project.configure(image="registry.invalid/tiny", build_image=True)
    commands(project, "compile")
    assert "registry.invalid/tiny:" in project.read("dags/tiny.py")


@pytest.mark.parametrize(
    ("programs", "pull_policy", "message"),
    [
        (["docker", "buildah"], "Always", "`buildah build"),
        (["docker"], "Always", "install buildx"),
        (["docker", "buildah"], "Never", "`docker build"),
    ],
)
def test_a_docker_without_buildkit_comes_last_unless_the_cluster_shares_its_images(
    commands, project, tmp_path, programs, pull_policy, message
):
    project.configure(image_pull_policy=pull_policy)
    (folder := tmp_path / "programs").mkdir()
    for name in programs:
        (folder / name).write_text("#!/bin/sh\nexit 125\n")
        (folder / name).chmod(0o755)
    project.write("Dockerfile", RECIPE)
    arguments = ("compile", "-i", "registry.invalid/tiny", "--build")
    assert message in commands(project, *arguments, env={"PATH": str(folder)}, check=False).output
