"""What compiling decides about shared datasets, assets and dates, and what it refuses."""

from textwrap import dedent

import pytest

from kedro_airflow_k8s.contract.features import Turns
from tests.scheduling.shop import CATALOG, compiled, text_at

DAY = "${runtime_params:day}"
TABLE = {"type": "pandas.SQLTableDataset", "credentials": {"con": "postgresql://db/shop"}}


def shared(workflow):
    turns = workflow.feature(Turns)
    return {tuple(each.parameters): each.datasets for each in turns.shared} if turns else {}


@pytest.mark.parametrize(
    ("scratch", "parameters"),
    [
        (text_at("scratch"), ()),
        (text_at(f"scratch/{DAY}"), ("day",)),
        (text_at("scratch/${runtime_params:day,2024-01-01}"), ("day",)),
        (text_at("scratch/${runtime_params:country,pl}"), ("country",)),
        (TABLE | {"table_name": "scratch"}, ()),
        (TABLE | {"table_name": f"scratch_{DAY}"}, ("day",)),
        (text_at("scratch", versioned=True), None),
        (text_at("scratch/${runtime_params:run}"), None),
        (text_at("data/scratch"), None),
    ],
)
def test_runs_take_turns_if_they_agree_on_the_parameters_in_a_path(
    commands, shop, scratch, parameters
):
    shop.write("conf/base/catalog.yml", {"scratch": scratch})
    shop.configure(macro_params={"run": "run_id"})

    workflow = compiled(commands, shop, "-p", "mixing")

    assert shared(workflow) == ({} if parameters is None else {parameters: ["scratch"]})
    assert ("wait_for_turn" in workflow.tasks["count"].upstream) == (parameters is not None)


@pytest.mark.parametrize("path", ["out/${runtime_params:yesterday,none}", "out"])
def test_days_take_turns_if_one_reads_what_another_writes(commands, shop, path):
    catalog = {"prices": text_at(path), "price_list": text_at(f"out/{DAY}")}
    shop.write("conf/base/catalog.yml", catalog)
    shop.configure(deferrable=True)

    assert shared(compiled(commands, shop, "-p", "prices")) == {(): ["price_list"]}


QUERY = {**TABLE, "type": "pandas.SQLQueryDataset"}


@pytest.mark.parametrize(
    ("written", "read", "parameters"),
    [
        (text_at("stage/a"), text_at("stage"), ()),
        (text_at("stage"), text_at("s3a://bucket/lake/stage/a"), ()),
        (text_at("stage"), text_at("stage/"), ()),
        (text_at(f"a/{DAY}"), text_at("s3a://bucket/lake/a/${runtime_params:before,x}"), ()),
        (text_at(f"{DAY}/a"), text_at(DAY), ("day",)),
        (TABLE | {"table_name": "stage"}, QUERY | {"sql": "SELECT * FROM Stage"}, ()),
        (TABLE | {"table_name": f"t_{DAY}"}, QUERY | {"sql": f"select * from t_{DAY}"}, ("day",)),
        (TABLE | {"table_name": f"t_{DAY}"}, QUERY | {"sql": "select * from t_2024"}, ()),
    ],
)
def test_data_that_is_read_through_another_entry_is_shared(
    commands, shop, written, read, parameters
):
    shop.write("conf/base/catalog.yml", {"price_list": written, "prices": read})

    assert shared(compiled(commands, shop, "-p", "prices")) == {parameters: ["price_list"]}


def test_days_take_turns_if_one_also_writes_anothers_file(commands, shop):
    paths = {"scratch": f"a/{DAY}", "total": "a/${runtime_params:before,x}"}
    shop.write("conf/base/catalog.yml", {name: text_at(path) for name, path in paths.items()})

    assert shared(compiled(commands, shop, "-p", "mixing")) == {(): ["scratch", "total"]}


def test_files_on_a_lasting_claim_are_shared_unless_overlap_is_allowed(commands, shop):
    shop.write("conf/base/catalog.yml", {n: text_at(f"data/{n}") for n in ("scratch", "total")})
    shop.configure(volume={"existing_claim": "lasting"}, allow_overlap=["total"])

    assert shared(compiled(commands, shop, "-p", "mixing")) == {(): ["scratch"]}


def test_airflows_own_limit_serves_for_one_task_that_only_writes(commands, shop):
    tasks = compiled(commands, shop, "-p", "prices").tasks
    assert tasks["list"].arguments == {"max_active_tis_per_dag": 1}
    assert "wait_for_turn" not in tasks

    shop.configure(deferrable=True)
    assert "wait_for_turn" in compiled(commands, shop, "-p", "prices").tasks


@pytest.mark.parametrize("features", [CATALOG["features"], text_at("the/same/in/both")])
def test_an_environment_triggers_only_its_own_dags(commands, shop, features):
    shop.write("conf/base/catalog.yml", CATALOG | {"features": features})

    def emitted(env):
        return set(compiled(commands, shop, "-e", env, "-p", "daily").tasks["sell"].outlets)

    (awaited,) = compiled(commands, shop, "-p", "report").dag.schedule

    assert awaited == "kedro://tiny/local/features"
    assert awaited in emitted("local") - emitted("staging")


@pytest.mark.parametrize(
    ("path", "trigger"), [("f", "prices"), (f"f/{DAY}", "prices"), ("f", "s3://bucket/lake/f")]
)
def test_an_input_is_its_writers_asset_under_any_name(commands, shop, path, trigger):
    shop.write("conf/base/catalog.yml", dict.fromkeys(("features", "prices"), text_at(path)))
    shop.configure({"pipelines": {"prices": {"schedule_on_assets": [trigger]}}})

    (awaited,) = compiled(commands, shop, "-p", "prices").dag.schedule

    assert awaited == "kedro://tiny/local/features"


def test_a_parameter_that_the_projects_loader_supplies_is_not_missing(commands, shop):
    loader = """
        from kedro.config import OmegaConfigLoader

        class CONFIG_LOADER_CLASS(OmegaConfigLoader):
            def __init__(self, *args, runtime_params=None, **kwargs):
                given = {"day": "none", **(runtime_params or {})}
                super().__init__(*args, runtime_params=given, **kwargs)
    """
    shop.write("src/tiny/settings.py", dedent(loader))
    shop.configure({"pipelines": {"daily": {"cron_expression": "@hourly"}}}, macro_params=[])

    assert compiled(commands, shop, "-p", "daily").dag.schedule == "@hourly"


def test_assets_can_be_turned_off(commands, shop):
    shop.configure(assets="none")

    task = compiled(commands, shop, "-p", "report").tasks["report"]

    assert (task.inlets, task.outlets) == ((), ())


@pytest.mark.parametrize(
    ("settings", "files", "message"),
    [
        ({"macro_params": []}, {}, "needs the run parameter 'day'"),
        ({}, {"conf/base/parameters.yml": "a: ${runtime_params:b.c}"}, "run parameter 'b.c'"),
        ({"external_dependencies": [{"dag_id": "other"}]}, {}, "a run that assets trigger"),
        (
            {},
            {"conf/base/catalog.yml": {"features": text_at("data/features")}},
            "Each run of the pipeline 'daily' writes its own",
        ),
        ({"macro_params": {"day": "dss"}}, {}, "macro_params.day: 'dss' is not an Airflow macro"),
        ({"run_name": "shop-{stage}"}, {}, "{env} or {pipeline}"),
        ({"asset_names": {"prices": "ours"}}, {}, "a URL, such as"),
    ],
)
def test_a_schedule_that_cannot_be_right_is_refused(commands, shop, settings, files, message):
    shop.configure(**settings)
    for name, content in files.items():
        shop.write(name, content)

    refused = commands(shop, "-p", "report", "compile", check=False)

    assert refused.status == 1 and message in refused.output, refused.output


def test_a_missing_parameter_is_an_error_once_a_schedule_is_asked_for(commands, shop):
    def outcome(*command):
        done = commands(shop, *command, "-o", "dags", check=False)
        return done.status, "needs the run parameter 'day'" in done.output

    shop.configure(macro_params=[])
    assert (outcome("compile"), outcome("schedule")) == ((0, True), (1, True))
    shop.configure({"pipelines": {"__default__": {"cron_expression": "@daily"}}})
    assert outcome("compile") == (1, True)
    shop.configure({"pipelines": {"__default__": {"cron_expression": None}}})
    assert outcome("compile") == (0, False)


@pytest.mark.parametrize(("name", "schedule"), [("ds", "@daily"), ("region", None)])
def test_init_schedules_only_what_airflow_can_give_its_parameters(commands, shop, name, schedule):
    shop.write("conf/base/catalog.yml", {"features": text_at(f"${{runtime_params:{name}}}")})

    commands(shop, "init", "--force")

    assert compiled(commands, shop).dag.schedule == schedule


def test_a_macro_reaches_a_nested_parameter_in_a_local_run(commands, make_project):
    source = "pipeline = Pipeline([node(lambda run: print('Got', run), 'params:run', None)])"
    project = make_project(source, parameters={"run": {"date": "never", "mode": "fast"}})
    project.configure(macro_params={"run.date": "ds_nodash"})

    output = commands.run(project, "-v").output

    assert "'date': '20" in output and "'mode': 'fast'" in output


def test_a_local_run_can_be_for_another_day(commands, make_project):
    source = "pipeline = Pipeline([node(lambda day: print('Got', day), 'params:day', None)])"
    project = make_project(source, parameters={"day": "never"})
    project.configure(macro_params={"day": "ds"})

    assert "Got 2024-02-29" in commands.run(project, "-v", "--date", "2024-02-29").output
    assert "'day' is not changed" in commands.run(project, "--params", "ds=2024-02-29").output


@pytest.mark.parametrize("grouping", ["none", "single"])
def test_load_versions_gives_what_kedro_run_gives(commands, make_project, grouping):
    source = """
        pipeline = Pipeline([
            node(lambda word: word, "params:word", "model", name="train"),
            node(lambda model: model, "model", "out", name="use"),
        ])
    """
    catalog = {"model": text_at("data/model", versioned=True), "out": text_at("data/out")}
    project = make_project(source, catalog=catalog, parameters={"word": "new"})
    project.configure(grouping=grouping, caching={"url": str(project.path / "savepoints")})
    project.write("data/model/2020-01-01T00.00.00.000Z/model", "old")
    pinned = ["--load-versions", "model:2020-01-01T00.00.00.000Z"]

    commands.run(project, *pinned)

    assert project.read("data/out") == "old"
    for given, message in (
        ([*pinned, "--cache"], "Run it with --no-cache"),
        (["--load-versions", "out:2020"], "no versioned dataset 'out'"),
        (["--load-versions", "model"], "is not NAME:VERSION"),
    ):
        assert message in commands.run(project, *given, check=False).output


def test_a_savepoint_of_another_input_version_is_not_reused(commands, make_project):
    source = "pipeline = Pipeline([node(lambda model: model, 'model', 'out', name='use')])"
    catalog = {"model": text_at("data/model", versioned=True), "out": text_at("data/out")}
    project = make_project(source, catalog=catalog)
    project.configure(caching={"enabled": True, "url": str(project.path / "savepoints")})
    for year in ("2020", "2021"):
        project.write(f"data/model/{year}-01-01T00.00.00.000Z/model", year)
    commands.run(project)

    commands.run(project, "--load-versions", "model:2020-01-01T00.00.00.000Z")

    assert project.read("data/out") == "2020"
