"""Watching what a task opens does not change what its nodes can do."""

NODE = """
    import os, pickle, shutil, tempfile

    def copy_a_link():
        with tempfile.TemporaryDirectory() as folder:
            os.symlink("target", f"{folder}/link")
            shutil.copy2(f"{folder}/link", f"{folder}/copy", follow_symlinks=False)
            assert pickle.loads(pickle.dumps(os.stat)) is os.stat
            return os.readlink(f"{folder}/copy")

    pipeline = Pipeline([node(copy_a_link, None, "out", name="copy")])
"""


def test_a_node_can_copy_a_link_and_pickle_os_stat(cached_project):
    catalog = {"out": {"type": "json.JSONDataset", "filepath": "data/out.json"}}
    project = cached_project(NODE, catalog=catalog)

    project.cli("run-local")

    assert project.read("data/out.json") == '"target"'
