"""Compiling needs no secret, and no value that only a run has."""

import pytest

READ = 'pipeline = Pipeline([node(lambda rows: print("got", rows), "orders", None, name="show")])'
SETTINGS = """
    from datetime import date, datetime
    from pathlib import Path
    from omegaconf.resolvers import oc

    def day(text):
        with Path("given").open("a") as file:
            print(text, file=file)
        return date.fromisoformat(str(text)).strftime("%Y%m%d")

    def vault(name):
        raise ConnectionError("no vault here")

    resolvers = {"oc.env": oc.env, "day": day, "vault": vault, "now": lambda: str(datetime.now())}
    CONFIG_LOADER_ARGS = dict(base_env="base", default_run_env="local", custom_resolvers=resolvers)
"""


def orders(path="data/in/orders.json", **more):
    return {"orders": {"type": "json.JSONDataset", "filepath": path, **more}}


@pytest.fixture
def configured(make_project):
    def make(catalog, **options):
        files = {"src/tiny/settings.py": SETTINGS, "conf/base/globals.yml": {"db": "${vault:db}"}}
        return make_project(READ, catalog=catalog, files=files, **options)

    return make


@pytest.mark.parametrize(
    "catalog",
    [
        orders(fs_args={"password": "${oc.env:SHOP_PASSWORD}"}),
        orders(fs_args="${vault:store}"),
        orders(fs_args={"password": "${globals:db.password}"}),
        orders(fs_args={"password": "${_db.login.password}"}) | {"_db": "${vault:db}"},
        orders("data/in/${_day}.json") | {"_day": "${day:${runtime_params:ds}}"},
        orders("s3://${oc.env:BUCKET}/${oc.decode:${runtime_params:n}}/${now:}.json"),
    ],
    ids=["variable", "resolver", "global", "key", "parsed parameter", "path"],
)
def test_init_plan_and_compile_work_and_write_no_placeholder(commands, configured, catalog):
    project = configured(catalog, parameters={"day": "${day:${runtime_params:ds}}"})
    project.configure(exposed_params=["day"])
    commands(project, "init", "--with-dockerfile", "--plugin-source", "git+https://git.example/p")
    commands(project, "plan", "--strict")
    commands(project, "compile")
    commands(project, "compile", "--check")
    files = [file for file in project.path.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"<unresolved" in file.read_bytes()] == []
    assert not (project.path / "given").exists()


def test_a_resolver_parses_the_parameter_of_a_run(commands, configured):
    project = configured(orders("data/in/${day:${runtime_params:ds}}.json"))
    project.write("conf/base/globals.yml", "")
    project.write("data/in/20260304.json", "[5]")
    assert "got [5]" in commands.run(project, "--params", "ds=2026-03-04").output
    assert set(project.read("given").split()) == {"2026-03-04"}
    commands(project, "init", "--with-dockerfile", "--plugin-source", "git+https://git.example/p")
    assert "!data/in/*.json\n" in project.read(".dockerignore")


def test_a_dated_folder_is_placed_by_its_start_and_a_loader_gets_real_dates(make_project):
    settings = """
        from datetime import date
        from kedro.config import OmegaConfigLoader

        class Loader(OmegaConfigLoader):
            def __getitem__(self, key):
                section = super().__getitem__(key)
                if key == "parameters":
                    date.fromisoformat(section["day"])
                return section

        CONFIG_LOADER_CLASS = Loader
        resolvers = {"today": lambda: str(date.today()), "folder": lambda: f"data/{date.today()}"}
        CONFIG_LOADER_ARGS = dict(base_env="base", custom_resolvers=resolvers)
    """
    project = make_project(
        "pipeline = Pipeline([node(lambda: 1, None, 'orders'), node(repr, 'orders', 'x')])",
        catalog=orders("${folder:}/orders.json"),
        parameters={"day": "${today:}", "n": 1},
        files={"src/tiny/settings.py": settings},
    )
    project.configure(exposed_params=["n"])
    assert [crossing["via"] for crossing in project.plan()["crossings"]] == ["volume"]


@pytest.mark.parametrize("mistake", ["${globals:nothing}", "${unregistered:x}", "${_no.such}"])
def test_a_mistake_in_the_catalog_is_still_an_error(commands, configured, mistake):
    project = configured(orders(mistake))
    project.write("conf/base/globals.yml", {"bucket": "b"})
    outcome = commands(project, "compile", check=False)
    assert outcome.status == 1
    assert "The catalog cannot be read" in outcome.output


@pytest.mark.parametrize("command", ["--debug plan", "plan --debug"])
def test_debug_shows_the_traceback_behind_an_error(commands, make_project, command):
    project = make_project("def helper():\n    return 1 / 0\nhelper()")
    assert "Traceback" not in commands(project, "plan", check=False).output
    output = commands(project, *command.split(), check=False).output
    assert "line 3, in helper" in output
    assert output.splitlines()[-1].startswith("Error: The project's pipelines cannot be loaded")


def test_debug_reaches_the_tasks_of_a_local_run(commands, make_project):
    source = """
        import threading
        pipeline = Pipeline([node(lambda: threading.Lock(), None, "x"), node(repr, "x", "y")])
    """
    output = commands.run(make_project(source), "--debug", check=False).output
    assert "TypeError: cannot pickle" in output


@pytest.mark.parametrize(("settings", "warned"), [({"server": {}}, True), ({"uri": "x"}, False)])
def test_mlflow_settings_without_the_package_are_warned_of(
    commands, make_project, settings, warned
):
    project = make_project(files={"conf/local/mlflow.yml": settings})
    outcome = commands(project, "compile", "--strict", check=False)
    assert ("kedro-mlflow is not installed here" in outcome.output) == warned == outcome.status
