"""A command repeats none of Kedro's start, and imports only what the project needs."""


def test_kedros_own_command_gives_the_dag_that_the_module_gives(make_project):
    project = make_project()
    project.compile()
    assert "is up to date" in project.kedro("airflow-k8s", "compile", "--check").stdout


def test_a_skipped_pipeline_is_refused_even_if_another_command_loaded_the_registry(make_project):
    files = {
        "src/tiny/pipelines/__init__.py": "",
        "src/tiny/pipelines/broken/__init__.py": "import not_installed",
        "src/tiny/pipeline_registry.py": """
            from kedro.framework.project import find_pipelines
            from tiny.nodes import pipeline

            def register_pipelines():
                return {"__default__": sum(find_pipelines().values(), pipeline)}
        """,
        "src/tiny/cli.py": """
            import click
            from kedro.framework.project import pipelines

            cli = click.Group("tiny", help=f"Runs {list(pipelines)}.")
        """,
    }
    result = make_project(files=files).kedro("airflow-k8s", "compile", check=False)
    assert result.returncode == 1
    assert "Kedro skipped 'tiny.pipelines.broken'" in result.stderr


def test_compiling_imports_no_back_end_or_parser_that_the_project_does_not_use(make_project):
    result = make_project().cli("compile", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "kedro_airflow_k8s.spark.backend" in imported
    unused = {"kedro_airflow_k8s.spark.outside", "packaging.requirements", "slugify"}
    assert not imported & unused
