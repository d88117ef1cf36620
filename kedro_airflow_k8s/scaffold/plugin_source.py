"""Where an image or a workflow gets this plugin from. Its name on PyPI is another package's."""

import json
import re
import subprocess
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from kedro_airflow_k8s.errors import PluginError

_REMEDY = (
    "Give --plugin-source a checkout's folder, a wheel, or a URL such as git+https://HOST/REPO@TAG."
)


@dataclass(frozen=True)
class PluginSource:
    """Either a URL that pip installs from, or a folder on this machine."""

    url: str | None = None
    folder: Path | None = None
    archive: str | None = None
    """The wheel or source archive in `folder`. Without one, the folder is a checkout."""

    @property
    def is_pinned(self) -> bool:
        """Whether the URL names an archive, or a revision of a repository."""
        url = urlsplit(self.url or "")
        return bool(self.url) and (not url.scheme.startswith("git+") or "@" in url.path)

    @property
    def commit(self) -> str | None:
        """The commit that a checkout is at."""
        if self.archive or not (self.folder and (self.folder / ".git").exists()):
            return None
        command = ["git", "-C", str(self.folder), "rev-parse", "HEAD"]
        try:
            return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
        except (OSError, subprocess.CalledProcessError):
            return None


def plugin_source(given: str | None) -> PluginSource:
    """`given`, or else the place that the running plugin was installed from."""
    location = given or _installed_from()
    if re.match(r"(git\+)?https?://|git\+ssh://", location):
        if re.match(r"(git\+)?https?://[^/]*@", location) or not re.fullmatch(
            r"[-\w.:/@+#=%~&]+", location, re.ASCII
        ):
            raise PluginError(
                "The plugin's URL holds a login, a query or a space, and would be written into "
                f"files that you commit. {_REMEDY}"
            )
        return PluginSource(url=location)
    if re.match(r"(git\+)?file:", location):
        location = url2pathname(urlsplit(location).path)
    path = Path(location).expanduser().resolve()
    if path.is_file() and re.fullmatch(r"[-\w.+]+\.(whl|tar\.gz)", path.name):
        return PluginSource(folder=path.parent, archive=path.name)
    if (path / "setup.cfg").is_file() and (path / "kedro_airflow_k8s").is_dir():
        return PluginSource(folder=path)
    raise PluginError(f"'{location}' does not hold the source of this plugin. {_REMEDY}")


def _installed_from() -> str:
    # A checkout's own egg-info may come first, and it does not record its origin.
    for found in distributions(name="kedro-airflow-k8s"):
        if location := _origin(found):
            return location
    raise PluginError(f"The installer did not record where this plugin came from. {_REMEDY}")


def _origin(distribution: Distribution) -> str | None:
    record = json.loads(distribution.read_text("direct_url.json") or "{}")
    url: str | None = record.get("url")
    if url and "vcs_info" in record and not url.startswith("file:"):
        url = f"git+{url}@{record['vcs_info']['commit_id']}"
    if url and "subdirectory" in record:
        url += ("/" if url.startswith("file:") else "#subdirectory=") + record["subdirectory"]
    return url
