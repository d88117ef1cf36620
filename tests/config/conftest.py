import tempfile
import textwrap
from pathlib import Path

import pytest

from kedro_airflow_k8s.config import load_config
from kedro_airflow_k8s.config.files import ConfSource
from kedro_airflow_k8s.errors import PluginError


@pytest.fixture
def load(tmp_path):
    """Reads `base`, and other files by their path under conf/, in the environment `prod`."""

    def read(base=None, **others):
        conf = Path(tempfile.mkdtemp(dir=tmp_path))
        for name, content in {"base/airflow-k8s.yaml": base, **others}.items():
            if content is not None:
                text = isinstance(content, str)
                (conf / name).parent.mkdir(exist_ok=True)
                (conf / name).write_bytes(textwrap.dedent(content).encode() if text else content)
        return load_config(ConfSource(str(conf), "conf"), "prod")

    return read


@pytest.fixture
def refusal(load):
    def message(*args, **kwargs):
        with pytest.raises(PluginError) as caught:
            load(*args, **kwargs)
        return str(caught.value)

    return message
