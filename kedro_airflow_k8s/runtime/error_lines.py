"""Shortens an error to the project's own lines and the exception."""

import sys
import traceback
from pathlib import Path

from kedro.framework import project as kedro_project

from kedro_airflow_k8s.errors import PluginError, causes

_FRAMES, _MESSAGE_LINES, _LINE_LENGTH = 3, 6, 500


def own_error(error: BaseException) -> PluginError | None:
    """The plugin's own error behind this one. Kedro wraps what a dataset raises."""
    return next((each for each in causes(error) if isinstance(each, PluginError)), None)


def error_lines(error: BaseException, project: Path) -> list[str]:
    if ours := own_error(error):
        return f"Error: {ours}".splitlines()
    package = sys.modules.get(str(kedro_project.PACKAGE_NAME))
    folders = [Path(each) for each in getattr(package, "__path__", ())]

    def is_own(frame: traceback.FrameSummary) -> bool:
        file = Path(frame.filename)
        in_project = file.is_relative_to(project) and "site-packages" not in file.parts
        return in_project or any(map(file.is_relative_to, folders))

    stacks = (traceback.extract_tb(each.__traceback__) for each in causes(error))
    frames = next(filter(None, (list(filter(is_own, stack)) for stack in stacks)), [])
    lines = []
    for frame in frames[-_FRAMES:]:
        file = frame.filename.removeprefix(f"{project}/")
        lines += [f'  File "{file}", line {frame.lineno}, in {frame.name}', f"    {frame.line}"]
    # A file's name that is not UTF-8 would make the event unreadable.
    text = "".join(traceback.format_exception_only(error)).encode(errors="backslashreplace")
    message = text.decode().splitlines()
    return [line[:_LINE_LENGTH] for line in lines + message[:_MESSAGE_LINES] if line.strip()]
