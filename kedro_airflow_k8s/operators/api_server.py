"""Calls Kubernetes' API server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import tenacity
from kubernetes.client.rest import ApiException
from urllib3.exceptions import HTTPError

Answer = TypeVar("Answer")


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        if error.status not in statuses:
            raise


def with_retries(call: Callable[..., Answer], *args: object, **kwargs: object) -> Answer:
    """Call the API server, and again for about a minute while it is busy or out of reach."""

    def is_transient(error: BaseException) -> bool:
        is_busy = isinstance(error, ApiException) and error.status in (429, 500, 502, 503, 504)
        return is_busy or isinstance(error, HTTPError)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=tenacity.wait_exponential(max=15) + tenacity.wait_random(0, 1),
        stop=tenacity.stop_after_attempt(8),
        reraise=True,
    )
    return retrying(call, *args, **kwargs)
