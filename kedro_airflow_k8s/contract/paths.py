"""Compares paths as text, with no look at any file."""

import posixpath


def is_within(path: str, *folders: str) -> bool:
    """Whether the path is one of the folders, or lies below one. Links are not followed."""
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def is_same_folder(one: str, other: str) -> bool:
    return posixpath.normpath(one) == posixpath.normpath(other)
