"""Hides the notice that Kedro logs when it is imported."""

import logging


def hide_logging_notice() -> None:
    """Call this before Kedro is imported. Under `kedro` itself, no plugin is loaded by then."""
    logging.getLogger("kedro.framework.project").addFilter(
        lambda record: "as logging configuration" not in str(record.msg)
    )
