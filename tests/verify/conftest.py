import os

import pytest


def contents(folder):
    files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.read_bytes() if path.is_file() else None for path in files}


@pytest.fixture
def verify(tmp_path_factory):
    """Runs `verify`, and checks what must hold of every run: nothing changes, nothing is left."""

    def run(project, *arguments, status, shared=(), env=None):
        before, temporary = contents(project.path), tmp_path_factory.mktemp("t")
        variables = {"TMPDIR": temporary, **(env or {})}
        result = project.cli(*shared, "verify", *arguments, env=variables, check=False)
        assert result.returncode == status, repr(result)
        assert contents(project.path) == before
        assert os.listdir(temporary) == []
        return result

    return run
