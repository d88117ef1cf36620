from pathlib import Path

import fsspec
import pytest

from tests.support.commands import serving


@pytest.fixture(scope="module")
def other_commands():
    """For a run that overlaps with one of `commands`."""
    with serving() as served:
        yield served


@pytest.fixture
def s3(s3_port):
    """With the bucket `bucket`."""
    url = f"http://127.0.0.1:{s3_port}"
    filesystem = fsspec.filesystem("s3", endpoint_url=url, use_listings_cache=False)
    filesystem.mkdir("bucket")
    return filesystem


@pytest.fixture
def store(tmp_path) -> Path:
    return tmp_path / "savepoints"


@pytest.fixture
def cached_project(make_project, store):
    """`make_project`, with savepoints on and, unless told otherwise, all nodes in one task."""

    def make(*args, grouping="single", **kwargs):
        project = make_project(*args, **kwargs)
        project.configure(grouping=grouping, caching={"enabled": True, "url": str(store)})
        return project

    return make
