"""The settings that `init` was given on the command line, and whether they fit together."""

from dataclasses import dataclass

from fsspec import available_protocols

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.packages import packages_for
from kedro_airflow_k8s.scaffold.platforms import PLATFORMS, Platform

_NO_STORES = ("memory", "http", "https", "zip", "tar", "github", "git")


@dataclass(frozen=True)
class Choices:
    host: str | None = None
    output: str | None = None
    image: str | None = None
    namespace: str | None = None
    storage: str | None = None
    platform_name: str | None = None
    cron: str | None = None
    build: bool = False

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.platform_name] if self.platform_name else Platform()

    def check(self) -> None:
        platform, url = self.platform, self.storage
        scheme = url.partition("://")[0] if url and "://" in url else "file"
        is_known = scheme in available_protocols() or packages_for([url])
        is_whole = url is None or (url == url.strip() and url.split("://")[-1].strip("/"))
        if scheme in _NO_STORES or not (is_known and is_whole):
            raise PluginError(
                "--storage: give a folder that every pod can write, such as s3://bucket/runs, "
                "gs://bucket/runs or abfs://container/runs."
            )
        if not platform.has_volumes and scheme in ("file", "local"):
            raise PluginError(
                f"Pods on {platform.title} can have no volume claim, so a run needs an object "
                "store. Add --storage URL, as in `--storage gs://bucket/runs`."
            )
        if platform.namespace_is_fixed and self.namespace not in (None, platform.namespace):
            raise PluginError(
                f"{platform.title} runs pods in the namespace {platform.namespace}. "
                "Leave out --namespace."
            )
