"""What goes into the archive of shipped code, and what comes out of one."""

import io
import os
import shutil
import tarfile

import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.archive import unpack
from tests.shipping.deployed import SOURCE, listed
from tests.support.processes import run
from tests.support.project import Project

SECRET = "lake: {password: hunter2}"
KEY = '{"private_key": "-----BEGIN PRIVATE KEY-----\\nhunter2hunter2hunter2hunter2"}'


def unpacked(archive) -> dict[str, bytes]:
    with tarfile.open(archive) as files:
        return {entry.name: files.extractfile(entry).read() for entry in files}


@pytest.mark.parametrize("rules", [None, "", "*\n!requirements.txt"], ids=["none", "all", "bare"])
def test_no_secret_environment_or_data_goes_in_whatever_the_image_holds(shipping, project, rules):
    for name in (
        *("conf/local/parameters_own.yml", "conf/base/credentials.yml", "conf/prod/vault.yml"),
        *("conf/base/db/credentials/main.yml", "src/tiny/.env", "src/tiny/tls.pem", "prod.env"),
        *(".env", ".git/config", ".venv/x.py", "py311/pyvenv.cfg", "py311/lib/x.py", "info.log"),
        *("conda/conda-meta/x", "data/01_raw/people.csv", "mlruns/0/meta.yaml", "out/report.txt"),
        *("keystore.jks", "terraform.tfstate"),
    ):
        project.write(name, SECRET)
    project.write("account.json", KEY)
    project.write("wide.json", KEY.replace("\\n", "\\r\\n").encode("utf-16"))
    project.write("locked.txt", KEY.replace("\\n", "\nProc-Type: 4,ENCRYPTED\n\n"))
    project.write("../home/.aws/config", SECRET)
    (project.path / "conf/base/aws").symlink_to(project.path.parent / "home/.aws")
    (project.path / "src/tiny/repository").symlink_to("../../.git")
    (project.path / "src/tiny/link.yml").symlink_to("../../conf/local/parameters_own.yml")
    (project.path / "src/tiny/other.yml").symlink_to("../../conf/prod/vault.yml")
    project.write(
        "conf/base/catalog.yml", {"y": {"type": "text.TextDataset", "filepath": "out/report.txt"}}
    )
    loader = {"base_env": "base", "default_run_env": "local"}
    loader["config_patterns"] = {"credentials": ["vault*"]}
    project.write("src/tiny/settings.py", f"CONFIG_LOADER_ARGS = {loader}")
    project.write("src/tiny/credentials.py", "NAME = 'lake'")
    if rules is not None:
        project.write(".dockerignore", rules)

    shipping.upload()

    files = unpacked(shipping.archive)
    assert [name for name, content in files.items() if b"hunter2" in content] == []
    assert {SOURCE, "src/tiny/credentials.py", "conf/base/parameters.yml"} <= files.keys()


def test_the_listed_files_are_those_uploaded_and_follow_dockerignore(shipping, project, commands):
    for name in ("sql/totals.sql", "notes/draft.txt", "logs/.gitkeep", ".telemetry"):
        project.write(name, "consent: false")
    project.write(".dockerignore", "notes")

    said = listed(commands, project)
    assert not shipping.archives
    shipping.upload()

    assert said["archive"] == shipping.workflow.project.code.archive
    assert said["files"] == unpacked(shipping.archive).keys() - {".kedro-airflow-k8s.json"}
    assert {"sql/totals.sql", "logs/.gitkeep", ".telemetry"} <= said["files"]
    assert "notes/draft.txt" not in said["files"]


@pytest.mark.parametrize(
    ("text", "goes_in"),
    [
        ("lake:\n  # was hunter2\n  key: ${oc.env:KEY}\n  secret: ${oc.env:SECRET,null}", True),
        ("lake: {key: '${oc.env:KEY,hunter2}'}", False),
        ("lake: {key: '${oc.env:KEY}', secret: hunter2}", False),
        ("lake: {con: 'pg://me:hunter2@${oc.env:HOST}'}", False),
        ("lake: {key: '${oc.decode:hunter2}'}", False),
        ("lake: [hunter2", False),
    ],
)
def test_a_credentials_file_goes_in_only_if_it_holds_only_resolvers(
    shipping, project, text, goes_in
):
    project.write("conf/base/credentials.yml", text)
    project.write(".dockerignore", "conf/local")
    shipping.upload()
    content = unpacked(shipping.archive).get("conf/base/credentials.yml", b"")
    assert (b"${oc.env:KEY}" in content, b"hunter2" in content) == (goes_in, False)


def test_a_file_that_only_looks_like_a_secret_is_shipped_or_named(shipping, project):
    for name in ("expired_credentials.sql", "credentials_risk/limits.txt", "public.pem"):
        project.write(f"src/tiny/{name}", "")
    project.write("conf/base/credentials.yml", SECRET)
    project.write(".dockerignore", "")

    said = shipping.upload().output

    assert "src/tiny/expired_credentials.sql" in unpacked(shipping.archive)
    assert "secrets: 'src/tiny/credentials_risk/limits.txt', 'src/tiny/public.pem'. Tasks" in said


def test_an_image_of_requirements_alone_loses_no_code_and_other_rules_hold(commands, project):
    for name in ("sql/q.sql", "conf/base/secrets.yml", "src/tiny/private.py"):
        project.write(name, "a: 1")
    project.write(".dockerignore", "*\n!requirements.txt\n**/secrets.yml\nsrc/tiny/private.py")
    files = listed(commands, project)["files"]
    assert {SOURCE, "conf/base/parameters.yml", "sql/q.sql"} <= files
    assert not {"conf/base/secrets.yml", "src/tiny/private.py"} & files


def test_what_git_ignores_is_shipped_only_if_a_task_may_need_it(commands, project):
    run("git", "init", "-q", cwd=project.path)
    project.write(".gitignore", "*.xml\n*.orig\n*.bin\n*_pb2.py\nsecrets.yml\nbuild/")
    needed = {"models/weights.bin", "src/tiny/api_pb2.py", "build/lookup.txt"}
    for name in needed:
        project.write(name, "")
    project.write("src/tiny/weights.py", "PATH = 'models/weights.bin'")
    entry = {"type": "text.TextDataset", "filepath": "build/lookup.txt"}
    project.write("conf/base/catalog.yml", {"lookup": entry})
    project.edit(SOURCE, '"params:word"', '"lookup"')
    before = listed(commands, project)

    for name in ("coverage.xml", "secrets.yml", f"{SOURCE}.orig", "build/lib/x.py"):
        project.write(name, SECRET)

    assert needed <= before["files"] and listed(commands, project) == before


def test_equal_files_give_one_archive_which_is_uploaded_once(shipping, project, commands, tmp_path):
    project.write(".dockerignore", "")
    assert "Uploaded the code" in shipping.upload().output
    written = shipping.archive.stat().st_mtime_ns
    commands(project, "compile", "-o", "elsewhere/deployed")
    project.write("src/tiny/__pycache__/nodes.pyc", "")
    project.configure(startup_timeout=5)

    assert "The code is already at" in shipping.upload().output
    assert shipping.archive.stat().st_mtime_ns == written
    moved = Project(shutil.copytree(project.path, tmp_path / "moved", copy_function=shutil.copy))
    (moved.path / SOURCE).chmod(0o600)
    assert [listed(commands, moved)["archive"]] == list(shipping.archives)


def test_large_code_is_warned_of_and_then_refused_with_its_largest_files(shipping, project):
    os.truncate(project.write("src/tiny/weights.bin", ""), 21 << 20)
    warning = "over 20 MiB. The largest files: src/tiny/weights.bin (22.0 MB), "
    assert warning in shipping.cli("code", "list").output
    assert warning in shipping.cli("upload-pipeline", "-o", "dags", "--strict", check=False).output

    os.truncate(project.write("dump.parquet", ""), 200 << 20)
    refused = shipping.cli("upload-pipeline", "-o", "dags", check=False)

    assert "over 200 MiB, too much to pack. The largest files: dump.parquet (" in refused.output
    assert (refused.status, shipping.archives, (project.path / "dags").exists()) == (1, {}, False)


def test_no_dag_is_uploaded_when_its_code_cannot_be(shipping, project):
    project.configure(storage={"url": str(project.write("a-file", ""))})
    refused = shipping.cli("upload-pipeline", "-o", "dags", check=False)
    assert refused.status == 1 and ".tar.gz cannot be" in refused.output
    assert not (project.path / "dags").exists()


def test_shipping_needs_a_store(project, commands):
    project.configure(code={"ship": True})
    assert "set `storage.url`" in commands(project, "compile", check=False).output


def test_a_dag_that_travels_by_git_gets_its_code_from_a_command(shipping, project):
    said = shipping.cli("compile").output
    assert not shipping.archives
    command = said.partition("kedro airflow-k8s ")[2].split()
    shipping.cli(*command)
    (archive,) = shipping.archives
    assert archive in project.read("dags/tiny.py")
    shipping.cli("compile", "--check", env={"KEDRO_CONFIG_COMMIT_ID": "next"})


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("a/../../outside", tarfile.REGTYPE),
        ("{folder}/outside", tarfile.REGTYPE),
        ("link", tarfile.SYMTYPE),
        ("link", tarfile.LNKTYPE),
        ("pipe", tarfile.FIFOTYPE),
    ],
)
def test_unpacking_writes_nothing_if_an_entry_could_lead_outside(tmp_path, name, kind):
    entry, content = tarfile.TarInfo(name.format(folder=tmp_path)), io.BytesIO()
    entry.type, entry.linkname = kind, str(tmp_path)
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for each in (tarfile.TarInfo("fine"), entry, tarfile.TarInfo("link/outside")):
            archive.addfile(each)

    with pytest.raises(PluginError, match="is not a plain file inside it"):
        unpack(content.getvalue(), tmp_path / "inside")
    assert not list(tmp_path.iterdir())
