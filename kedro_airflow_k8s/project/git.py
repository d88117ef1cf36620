"""Asks git about the project. A missing git or repository is not an error."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path


def short_commit(folder: Path) -> str:
    """The start of the hash of the commit that is checked out, or `unknown`."""
    command = ["git", "-C", str(folder), "rev-parse", "HEAD"]
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)[:7]
    return "unknown"


def git_ignores(folder: Path, path: str) -> bool:
    """Whether git would ignore a file at this path, which need not exist."""
    command = ["git", "-C", str(folder), "check-ignore", "--quiet", "--", path]
    with suppress(OSError):
        return subprocess.run(command, stderr=subprocess.DEVNULL, check=False).returncode == 0
    return False


def ignored_by_git(folder: Path, *git_options: str) -> list[str]:
    """The files and folders that git ignores, and that another checkout therefore lacks."""
    command = ["git", *git_options, "ls-files", "-oiz", "--exclude-standard", "--directory"]
    with suppress(OSError):
        listing = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
        paths = [os.fsdecode(path).rstrip("/") for path in listing.split(b"\0") if path]
        # A repository further up may ignore the whole project.
        return [] if {".", "pyproject.toml"}.intersection(paths) else paths
    return []
