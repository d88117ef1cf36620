"""The versions of the plugin, and of the Python that runs it."""

import sys

__version__ = "1.1.0"
PYTHON = "{}.{}".format(*sys.version_info)
