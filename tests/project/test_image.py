"""The image holds what was compiled, or compiling says what it lacks."""

import shutil
import tarfile

import pytest

from kedro_airflow_k8s.files.image import image_files
from kedro_airflow_k8s.planning.classify import SPARK_TAG
from tests.support.processes import run
from tests.support.project import Project

INIT = ["init", "--with-dockerfile", "--plugin-source", "git+https://git.example/p"]
PRICE = """
    def price(rate):
        print("rate", rate)
        return 100 * rate

    pipeline = Pipeline([node(price, "params:rate", "report", name="price")])
"""
TRAIN_AND_SCORE = """
    train = Pipeline([node(lambda: 2, None, "model", name="train")])
    score = Pipeline([node(lambda model: None, "model", None, name="score")])
    pipelines = {"__default__": train + score, "train": train, "score": score}
"""
SETTINGS = "src/tiny/settings.py"
SECRET = "db: {password: hunter2}"


def file_at(path, **more):
    return {"type": "json.JSONDataset", "filepath": path, **more}


def reading(*names):
    return f"pipeline = Pipeline([node(print, {list(names)}, None, name='show')])"


def loader(**arguments):
    usual = {"base_env": "base", "default_run_env": "local"}
    return f"CONFIG_LOADER_ARGS = {usual | arguments}"


def in_image(project) -> set[str]:
    return set(image_files(project.path, project.read(".dockerignore")))


@pytest.fixture
def warnings(commands):
    def of(project, *shared, **options):
        lines = commands(project, *shared, "compile", **options).output.splitlines()
        return "\n".join(line for line in lines if line.startswith("Warning:"))

    return of


def test_a_committed_default_environment_is_shipped(commands, make_project, tmp_path):
    files = {
        SETTINGS: loader(default_run_env="prod"),
        "conf/prod/parameters.yml": "rate: 3",
        "conf/prod/catalog.yml": {"report": file_at("data/report.json")},
        "conf/prod/credentials.yml": SECRET,
        "conf/local/parameters.yml": "rate: 5",
    }
    project = make_project(PRICE, parameters="rate: 1", files=files)
    commands(project, *INIT)

    image = Project(tmp_path / "image")
    for name in (name for name in in_image(project) if name[-1] != "/"):
        image.write(name, (project.path / name).read_bytes())
    commands.run(image)

    assert image.read("data/report.json") == "300"
    assert not {"conf/prod/credentials.yml", "conf/local/parameters.yml"} & in_image(project)


def test_a_default_environment_that_git_ignores_stays_private(commands, make_project, warnings):
    files = {SETTINGS: loader(default_run_env="mine"), "conf/mine/parameters.yml": "rate: 3"}
    project = make_project(PRICE, parameters="rate: 1", files=files | {".gitignore": "conf/mine"})
    run("git", "init", cwd=project.path)
    commands(project, *INIT)

    assert "conf/mine/parameters.yml" not in in_image(project)
    assert "'conf/mine/parameters.yml'" in warnings(project)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"conf/local/parameters.yml": "rate: 3"}, "'params:rate'"),
        ({"conf/local/catalog.yml": {"report": file_at("s3://b/r")}}, "'report'"),
        ({"conf/local/catalog.yml": {"re{name}": file_at("s3://b/{name}")}}, "'report'"),
        ({"conf/local/globals.yml": "rate: 3"}, "'params:rate'"),
        ({"conf/local/globals.yml": "rate: 3", "conf/base/globals.yml": ""}, "'parameters'"),
        (
            {
                "conf/local/spark.yml": "spark.master: local",
                SETTINGS: loader(config_patterns={"spark": ["spark*"]}),
            },
            "'spark:spark.master'",
        ),
    ],
    ids=["parameter", "entry", "factory", "global", "only global", "other section"],
)
def test_configuration_that_tasks_lack_is_named(make_project, warnings, files, named):
    files = {"conf/base/globals.yml": "rate: 1"} | files
    said = warnings(make_project(PRICE, parameters="rate: ${globals:rate}", files=files))
    assert "Compiling read 'conf/local/" in said and named in said


def test_a_private_folder_that_changes_nothing_gets_no_warning(commands, make_project, warnings):
    files = {
        "conf/local/credentials.yml": SECRET,
        "conf/local/airflow-k8s.yaml": "host: http://localhost:8080",
        "conf/local/parameters.yml": "rate: 1\nunused: 2",
        "conf/local/catalog.yml": {"unused": file_at("data/unused.json")},
        "conf/local/README.md": "Mine.",
    }
    project = make_project(PRICE, parameters="rate: 1", files=files)
    assert warnings(project) == ""
    commands(project, *INIT)
    assert warnings(project) == ""


def test_the_users_own_rules_decide(make_project, warnings):
    files = {"conf/local/parameters.yml": "rate: 3", "conf/prod/parameters.yml": "rate: 4"}
    project = make_project(PRICE, parameters="rate: 1", files=files | {"Dockerfile": "COPY . ."})
    assert warnings(project) == ""

    project.write("conf/local/credentials.yml", SECRET)
    said = warnings(project)
    assert "secrets in 'conf/local/credentials.yml'" in said and "hunter2" not in said

    project.write(".dockerignore", "conf/prod")
    project.write("conf/local/credentials.yml", "db: {user: me, password: '${oc.env:PW}'}")
    assert warnings(project) == ""
    assert "The image will lack 'conf/prod'" in warnings(project, "-e", "prod")

    mount = {"secret": "prod", "deploy_type": "volume", "deploy_target": "/home/kedro/conf/prod"}
    project.configure(secrets=[mount])
    assert warnings(project, "-e", "prod") == ""


@pytest.mark.parametrize("name", [".dockerignore", "Dockerfile.dockerignore"])
def test_rules_that_docker_cannot_read_are_refused(commands, make_project, name):
    project = make_project(PRICE, parameters="rate: 1")
    project.write(name, "conf/local\r\n*.pem\r\n".encode("utf-16"))
    result = commands(project, "compile", check=False)
    assert result.status == 1
    assert f"{name} is not UTF-8" in result.output and "Save it as UTF-8" in result.output


def test_credentials_stay_out_wherever_the_project_keeps_them(commands, make_project, warnings):
    own = loader(config_patterns={"credentials": ["vault*"]})
    files = {SETTINGS: f"CONF_SOURCE = 'my [conf]'\n{own}", "conf/local/parameters.yml": "rate: 3"}
    project = make_project(PRICE, parameters="rate: 1", files=files)
    (project.path / "conf").rename(project.path / "my [conf]")
    for name in ("my [conf]/base/vault.yml", "src/tiny/gcp_credentials.json", "a/.env", "tls.key"):
        project.write(name, SECRET)
    commands(project, *INIT)

    assert [n for n in in_image(project) if n[-1] != "/" and "hunter2" in project.read(n)] == []
    assert "my [conf]/base/parameters.yml" in in_image(project)
    assert "'my [conf]/local/parameters.yml'" in warnings(project)


def test_a_folder_or_pattern_that_a_dataset_reads_lets_no_key_in(commands, make_project, warnings):
    catalog = {
        "raw": {"type": "partitions.PartitionedDataset", "dataset": "json.JSONDataset"}
        | {"path": "data/01_raw"},
        "chosen": file_at("data/${runtime_params:file}"),
        "mapping": file_at("conf/${runtime_params:mapping}/mapping.json"),
        "named": file_at("answers.key"),
    }
    inputs = ["data/01_raw/a.json", "data/b.json", "conf/base/mapping.json", "answers.key"]
    keys = ["data/01_raw/gcp-credentials.json", "data/keys/client.pem", "data/id_ed25519"]
    keys += [".aws/credentials", "prod.env"]
    files = dict.fromkeys([*inputs, *keys], "1")
    project = make_project(reading(*catalog), catalog=catalog, files=files)
    commands(project, *INIT)

    assert in_image(project) & files.keys() == set(inputs)
    assert "no image" not in warnings(project)


def test_a_links_target_and_a_shapefiles_other_parts_are_shipped(commands, make_project):
    catalog = {"rates": file_at("data/ref/current"), "map": file_at("data/geo/map.shp")}
    files = dict.fromkeys(["data/ref/v3", "data/geo/map.shp", "data/geo/map.dbf"], "1")
    project = make_project(reading(*catalog), catalog=catalog, files=files)
    (project.path / "data/ref/current").symlink_to("v3")
    commands(project, *INIT)

    assert {"data/ref/current", *files} <= in_image(project)


def project_of_many_inputs(make_project):
    """A project, the files that its datasets may read, and others."""
    partitions = {"type": "partitions.PartitionedDataset", "dataset": "json.JSONDataset"}
    schema = {"schema": {"filepath": "data/schemas/rows.json"}}
    catalog = {
        "region": file_at("data/regions/${runtime_params:region}/orders.json"),
        "deep": file_at("data/regions/${runtime_params:region}/by/${runtime_params:day}/a.json"),
        "day": file_at("data/days/${runtime_params:day,monday}.json"),
        "by_env": file_at("data/${globals:folder}/rates.json"),
        "versioned": file_at("data/models/m.json", versioned=True),
        "parts": {**partitions, "path": "data/parts"},
        "glob": {
            "type": "spark.SparkDataset",
            "filepath": "data/in/p[0-9].csv",
            "load_args": schema,
        },
        "query": {"type": "pandas.SQLQueryDataset", "filepath": "data/q.sql", "credentials": "db"},
        "odd": file_at("data/odd/a [1]?^ (x+).json"),
        "log": file_at("access.log"),
        "private": file_at("conf/local/lookup.json"),
        "{name}_table": file_at("data/tables/{name}.json"),
        "other": file_at("data/other.json"),
        "result": file_at("data/result.json"),
    }
    source = f"""
        names = {[name for name in catalog if name not in ("other", "result", "{name}_table")]}
        show = node(lambda *values: 1, [*names, "tax_table"], "result", name="show")
        more = node(print, ["other", "result"], None, name="more")
        pipelines = {{"__default__": Pipeline([show]), "more": Pipeline([more])}}
    """
    read = {
        *("data/regions/north/orders.json", "data/regions/south/orders.json"),
        *("data/days/monday.json", "data/days/friday.json", "data/dev/rates.json"),
        *("data/live/rates.json", "data/models/m.json/2026-01-01T00.00.00.000Z/m.json"),
        *("data/parts/a/1.json", "data/in/p1.csv", "data/schemas/rows.json", "data/q.sql"),
        *("data/odd/a [1]?^ (x+).json", "access.log", "conf/local/lookup.json"),
        *("data/tables/tax.json", "data/other.json", "data/regions/north/by/monday/a.json"),
    }
    unread = {"data/result.json", "data/regions/north/old.json", "data/tables/x.json", "info.log"}
    files = {"conf/base/globals.yml": "folder: dev", "conf/prod/globals.yml": "folder: live"}
    files |= dict.fromkeys(read | unread, "[1]") | {"conf/local/credentials.yml": SECRET}
    return make_project(source, catalog=catalog, files=files), read, unread


def test_every_file_that_a_dataset_may_read_is_shipped(commands, make_project, warnings):
    project, read, unread = project_of_many_inputs(make_project)
    commands(project, *INIT)

    assert in_image(project) & (read | unread) == read
    assert "no image" not in warnings(project) + warnings(project, "-e", "prod")

    project.write(".dockerignore", "data\n*.log\nconf/local")
    said = warnings(project)
    assert "'by_env', 'day', 'deep', 'glob', 'log' and 7 more are in no image" in said


@pytest.mark.slow
def test_a_real_builder_copies_the_listed_files(commands, make_project, tmp_path):
    assert shutil.which("buildah"), "This test needs buildah on PATH (see CONTRIBUTING.md)."
    project, _, _ = project_of_many_inputs(make_project)
    commands(project, *INIT)
    project.write("Dockerfile", "FROM scratch\nCOPY . /")
    store = ["--root", tmp_path / "root", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]

    run("buildah", *store, "build", "--isolation=chroot", "-o", tmp_path / "out", project.path)

    files = filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*"))
    copied = {str(path.relative_to(tmp_path / "out")) for path in files}
    assert copied == {name for name in in_image(project) if name[-1] != "/"}


def test_an_input_that_only_another_pipeline_writes_is_named(commands, make_project, warnings):
    catalog = {"model": file_at("data/model.json")}
    project = make_project(TRAIN_AND_SCORE, catalog=catalog, files={"data/model.json": "2"})
    said = warnings(project, "-p", "score")
    assert "'model' are in no image and on no volume: the pipeline 'train' writes" in said
    commands(project, *INIT)
    assert warnings(project, "-p", "score") == said
    assert "no image" not in warnings(project)

    commands(project, "-p", "score", *INIT, "--force")
    assert "data/model.json" in in_image(project) and warnings(project, "-p", "score") == ""

    (project.path / "data/model.json").unlink()
    assert "'train' writes" in warnings(project, "-p", "score")
    project.configure(volume={"existing_claim": "models"})
    assert warnings(project, "-p", "score") == ""


def test_inputs_that_a_build_cannot_reach_are_named(commands, make_project, warnings, tmp_path):
    (outer := tmp_path / "outer.json").write_text("1")
    catalog = {
        "beside": file_at("../outer.json"),
        "linked": file_at("data/01_raw/link.json"),
        "inner_link": file_at("data/01_raw/inner.json"),
        "absent": file_at("data/01_raw/absent.json"),
        "of_the_image": file_at("/opt/only-in-the-image/x.json"),
        "declared": file_at(str(outer), metadata={"kedro-airflow-k8s": {"stored_in": "shared"}}),
    }
    project = make_project(reading(*catalog), catalog=catalog, files={"data/01_raw/x.json": "1"})
    (project.path / "data/01_raw/link.json").symlink_to(outer)
    (project.path / "data/01_raw/inner.json").symlink_to("x.json")
    commands(project, *INIT)

    absent, beside, linked = warnings(project).splitlines()

    assert "of 'absent' are" in absent and "has no 'data/01_raw/absent.json'" in absent
    assert "of 'beside' are" in beside and "outside the project" in beside
    assert "of 'linked' are" in linked and "behind a link" in linked


def test_sparks_archive_follows_the_rules_and_holds_query_files(make_project):
    query = {"type": "pandas.SQLQueryDataset", "filepath": "sql/q.sql", "credentials": "db"}
    files = {"sql/q.sql": "select 1", "src/tiny/notes.txt": "", ".dockerignore": "**/notes.txt"}
    source = f"pipeline = Pipeline([node(print, 'rows', None, name='n', tags={SPARK_TAG!r})])"
    project = make_project(source, catalog={"rows": query}, files=files)
    project.configure(spark={"type": "emr", "artifacts_path": "s3://bucket/code"})
    project.cli("compile")

    with tarfile.open(next(project.path.glob("dags/*.tar.gz"))) as archive:
        names = set(archive.getnames())
    assert {"sql/q.sql", "src/tiny/nodes.py"} <= names and "src/tiny/notes.txt" not in names
