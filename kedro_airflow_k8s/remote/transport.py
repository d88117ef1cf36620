"""HTTP to Airflow: which API it has, logging in, retries, pages, polling and one-line errors."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar

import httpx
import tenacity

from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.authentication import Authentication
from kedro_airflow_k8s.remote.login import PASSWORD, TOKEN, USERNAME
from kedro_airflow_k8s.remote.records import Fields

T = TypeVar("T")
Report = Callable[[str], None]
"""Takes a sentence that the user should see, but that is not an error."""

LONGEST_OUTAGE = 600.0
_FIRST_PAUSE = 0.5
PAGE = 100
_ATTEMPTS = 4
_TEMPORARY_ERRORS = (429, 500, 502, 503, 504)
# The Date header has whole seconds, and an answer takes time to arrive.
_CLOCK_TOLERANCE = timedelta(seconds=10)


class Refused(PluginError):
    """Airflow answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoLogin(Refused):
    """Airflow wants a login, and none was given."""


class Unavailable(PluginError):
    """Airflow gave no usable answer, but may soon. The request may have been carried out."""


class _Unsent(Unavailable):
    """The request cannot have been carried out."""


class Transport:
    def __init__(self, host: str, auth: Authentication, trust: ssl.SSLContext, timeout: float):
        self.host = host.rstrip("/")
        self._auth = auth
        self._denied: set[tuple[str, str]] = set()
        """The calls that were forbidden with a new token too."""
        self._timeout = timeout
        self._skew = timedelta()
        self._http = httpx.Client(
            verify=trust,
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            headers={
                "Accept": "application/json",
                "User-Agent": f"kedro-airflow-k8s/{__version__}",
            },
            # The headers hold secrets, which are for `host` alone.
            follow_redirects=False,
            # Nothing stays open between requests, so callers have nothing to close.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    @cached_property
    def major(self) -> int:
        """Airflow's major version: 3, which serves /api/v2, or 2, which serves /api/v1."""
        answers = []
        for major in (3, 2):
            url = f"/api/v{major - 1}/version"
            answer = self._send("GET", url, headers=self._auth.headers(basic=False))
            if answer.status_code in (401, 403) and self._auth.login:
                answer = self._send("GET", url, headers=self._auth.headers(basic=True))
            if answer.is_success and isinstance(_fields(answer).get("version"), str):
                return major
            answers.append(answer)
        if any(answer.status_code in (401, 403) for answer in answers):
            raise self._login_refused()
        if answers[0].is_redirect:
            raise self._redirected(answers[0])
        raise PluginError(
            f"{self.host} answers, but has no Airflow REST API at /api/v2 or /api/v1. "
            "Set `host` to Airflow's base URL."
        )

    def now(self) -> datetime:
        """The time by Airflow's clock, where this machine's is clearly off."""
        skew = self._skew if abs(self._skew) > _CLOCK_TOLERANCE else timedelta()
        return datetime.now(timezone.utc) + skew

    def call(
        self,
        method: str,
        path: str,
        *,
        to: str,
        body: Mapping[str, object] | None = None,
        query: Mapping[str, object] | None = None,
        repeatable: bool = True,
    ) -> Fields:
        """Make one API call. `to` completes the sentence "Airflow refused to ..."."""
        url = f"/api/v{self.major - 1}{path}"

        def send() -> httpx.Response:
            headers = self._authorization()
            return self._send(method, url, repeatable, json=body, params=query, headers=headers)

        answer = send()
        if self._may_have_expired(answer, (method, url)) and self._auth.forget_tokens():
            answer = send()
            if answer.status_code == 403:
                self._denied.add((method, url))
        if not answer.is_success:
            raise self._refusal(answer, to)
        if method == "GET" and not _fields(answer):
            raise PluginError(
                f"{self.host} did not answer in JSON when asked to {to}. "
                "Check for a proxy or a login page in front of Airflow."
            )
        return _fields(answer)

    def pages(
        self, path: str, key: str, *, to: str, query: Mapping[str, object] | None = None
    ) -> Iterator[Fields]:
        """Every entry of a list. Airflow caps a page silently, so its own total is the guide."""
        offset = 0
        while True:
            window = {**(query or {}), "limit": PAGE, "offset": offset}
            page = self.call("GET", path, to=to, query=window)
            if not isinstance(page.get(key), list):
                raise PluginError(
                    f"{self.host} did not answer as Airflow does when asked to {to}. "
                    "Set `host` to Airflow's base URL."
                )
            yield from page[key]
            offset += len(page[key])
            if not page[key] or offset >= page["total_entries"]:
                return

    def _may_have_expired(self, answer: httpx.Response, call: tuple[str, str]) -> bool:
        # Airflow 3 answers 401 to an expired token, and 403 to one signed with an earlier key.
        # A proxy may redirect to its login page.
        if answer.status_code == 403:
            return call not in self._denied or self._is_anonymous(answer)
        return answer.status_code == 401 or answer.is_redirect

    def _authorization(self) -> dict[str, str]:
        auth = self._auth
        if self.major == 3 and auth.login and not auth.bearer():
            login = {"username": auth.login.username, "password": auth.login.password}
            answer = self._send("POST", "/auth/token", json=login, headers=auth.extra_headers())
            if answer.status_code in (400, 401, 403, 422):
                raise self._login_refused()
            auth.exchanged = str(_fields(answer).get("access_token", ""))
            if not auth.exchanged:
                raise PluginError(
                    f"Airflow at {self.host} gives no token for a password (HTTP "
                    f"{answer.status_code} at /auth/token). Put a token in {TOKEN}."
                )
        return auth.headers(basic=not auth.bearer())

    def _send(
        self, method: str, url: str, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable if repeatable else _Unsent),
            wait=tenacity.wait_exponential(multiplier=0.25),
            stop=tenacity.stop_after_attempt(_ATTEMPTS),
            reraise=True,
        )
        return retrying(self._send_once, method, url, request)

    def _send_once(self, method: str, url: str, request: dict[str, Any]) -> httpx.Response:
        try:
            answer = self._http.request(method, self.host + url, **request)
        except (httpx.RequestError, httpx.InvalidURL, UnicodeError) as error:
            raise self._no_answer(error) from None
        if answer.status_code in _TEMPORARY_ERRORS:
            raise Unavailable(
                f"Airflow at {self.host} is not serving requests (HTTP {answer.status_code}). "
                "Try again, or see its API server's log."
            )
        with suppress(KeyError, TypeError, ValueError):
            self._skew = parsedate_to_datetime(answer.headers["Date"]) - datetime.now(timezone.utc)
        return answer

    def _no_answer(self, error: Exception) -> PluginError:
        cause = self._auth.redacted(str(error)) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return PluginError(
                f"The certificate of {self.host} is not trusted ({cause}). "
                "Set `access.ca_bundle` to the PEM file of the authority that signed it."
            )
        if isinstance(error, httpx.InvalidURL | UnicodeError):
            return PluginError(f"'{self.host}' is not a valid URL ({cause}). Check `host`.")
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return _Unsent(
                f"Cannot reach Airflow at {self.host} ({cause}). "
                "Check `host`, and that Airflow is up."
            )
        if isinstance(error, httpx.TimeoutException):
            return Unavailable(
                f"Airflow at {self.host} did not answer within {self._timeout:g} s. "
                "Try again, or raise `access.timeout`."
            )
        return Unavailable(f"The connection to Airflow at {self.host} broke ({cause}). Try again.")

    def _refusal(self, answer: httpx.Response, to: str) -> PluginError:
        status = answer.status_code
        fields = _fields(answer)
        detail = str(fields.get("detail") or fields.get("title") or answer.reason_phrase)
        if answer.is_redirect:
            return self._redirected(answer)
        if status == 401 or (status == 403 and self._is_anonymous(answer)):
            return self._login_refused()
        if status == 403:
            return Refused(
                f"The Airflow login from {self._auth.origin} may not {to}. "
                "Ask Airflow's administrator for the permission.",
                status,
            )
        return Refused(f"Airflow refused to {to}: {self._auth.redacted(detail)[:500]}", status)

    def _is_anonymous(self, answer: httpx.Response) -> bool:
        """Whether a 403 is about the login itself, and not about one permission."""
        if not self._auth.origin:
            return True
        if self.major == 3:
            return "JWT" in str(_fields(answer).get("detail"))
        # Airflow 2 takes a wrong password for a visitor, who may list none of these.
        return all(
            self._send("GET", f"/api/v1/{kind}?limit=1", headers=self._authorization()).is_error
            for kind in ("dags", "importErrors", "pools")
        )

    def _login_refused(self) -> Refused:
        auth = self._auth
        has_login = auth.login or auth.has_token
        if not has_login:
            message = (
                f"needs a login. Set {TOKEN}, or {USERNAME} and {PASSWORD}, or "
                "`access.token_command`, or add an `airflow` entry to Kedro's credentials."
            )
            message += " It did not take `headers` for one." if auth.origin else ""
        elif auth.login:
            message = f"rejected the user name or password from {auth.origin}."
        else:
            message = f"rejected the token from {auth.origin}. It may have expired."
        if self.__dict__.get("major") == 2:
            message += " Airflow 2 must also allow this kind of login in `[api] auth_backends`."
        kind = Refused if auth.origin else NoLogin
        return kind(f"Airflow at {self.host} {message}", 401)

    def _redirected(self, answer: httpx.Response) -> PluginError:
        target = answer.headers.get("Location", "").partition("?")[0]
        return PluginError(
            f"{self.host} redirects to {self._auth.redacted(target)}. Set `host` to Airflow's own "
            f"URL, or, if that is a login page, give a token for it in {TOKEN} or by "
            "`access.token_command`."
        )


def poll(
    ask: Callable[[], T], timeout: float | None, report: Report, longest_pause: float = 5.0
) -> Iterator[T]:
    """Yield answers, ever less often, until the time is up. Only an outage until then raises."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pause = _FIRST_PAUSE
    down_since = None
    while True:
        try:
            answer = ask()
        except Unavailable as outage:
            if down_since is None:
                down_since = time.monotonic()
                report("Airflow is not answering. Still trying.")
            if time.monotonic() >= min(deadline, down_since + LONGEST_OUTAGE):
                raise outage from None
        else:
            if down_since is not None:
                down_since = None
                report("Airflow is answering again.")
            yield answer
        left = deadline - time.monotonic()
        if left <= 0 and down_since is None:
            return
        time.sleep(max(0, min(pause, left)))
        pause = min(pause * 1.1, longest_pause)


def _fields(answer: httpx.Response) -> Fields:
    try:
        fields = answer.json()
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}
