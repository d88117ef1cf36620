"""Opens a page in a real browser."""

import html
import json
import os
import re
import shutil
from pathlib import Path

from tests.support.processes import run


def seen_in_browser(page: Path):
    """The JSON that a script of the page has left in its title."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    assert browser, "This test needs Chromium on PATH (see CONTRIBUTING.md)."
    result = run(
        *(browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={page.parent / 'profile'}", "--window-size=1400,900"),
        *("--dump-dom", page.as_uri()),
    )
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", result.stdout)[1]))
