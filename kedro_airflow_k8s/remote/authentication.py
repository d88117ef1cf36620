"""The headers that tell Airflow, and a proxy in front of it, who is calling."""

import base64
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.login import TOKEN, TOKEN_PATTERN, Login

_PLACEHOLDER = "{token}"
_SHORTEST_SECRET = 6  # a shorter word of a header, such as `Basic` or `1`, is not hidden


@dataclass(frozen=True)
class TokenCommand:
    """A command that prints a token. No message quotes it or its output: both may hold secrets."""

    command: str | Sequence[str] = field(repr=False)
    timeout: float
    folder: Path | None = None

    def run(self) -> str:
        is_line = isinstance(self.command, str)
        try:
            done = subprocess.run(
                self.command,
                shell=is_line,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            problem = f"did not end within {self.timeout:g} s (`access.timeout`)"
        except (OSError, TypeError, ValueError) as error:
            problem = f"cannot be started ({getattr(error, 'strerror', 'it is not text')})"
        else:
            token = done.stdout.decode(errors="replace").strip()
            if is_line and done.returncode == 127:
                problem = "names a program that is not installed"
            elif done.returncode:
                problem = f"exited with {done.returncode}"
            elif not token:
                problem = "printed nothing"
            elif not TOKEN_PATTERN.fullmatch(token):
                problem = "printed more than one word"
            else:
                return token
        # Raised out here, so that the traceback of --debug does not quote the command either.
        raise PluginError(
            f"`token_command` {problem}. Run it yourself to see why: it must ask no questions, and "
            "print only the token."
        )


def checked_headers(given: object, origin: str) -> dict[str, str]:
    """The headers by their names in lower case. An HTTP library would quote a wrong value."""
    if not isinstance(given, Mapping):
        raise PluginError(f"{origin}: `headers` must map header names to values.")
    headers = {}
    for name, value in given.items():
        if not re.fullmatch(r"[-\w!#$%&'*+.^`|~]+", str(name), re.ASCII):
            raise PluginError(
                f"{origin}: a name under `headers` is not a header's name. Write `Name: value`."
            )
        text = str(value).strip() if isinstance(value, str | int) else ""
        if not re.fullmatch(r"[ -~]+", text):
            raise PluginError(f"{origin}: the header {name} needs one line of ASCII text.")
        if unset := re.search(r"\$\{(?:oc\.env:)?(\w+)\}", text):
            raise PluginError(
                f"{origin}: the header {name} holds {unset[0]}, which nothing has filled in. In "
                f"airflow-k8s.yaml, the variable KEDRO_CONFIG_{unset[1].upper()} fills in "
                f"${{{unset[1].lower()}}}."
            )
        headers[str(name).lower()] = text
    return headers


class Authentication:
    """One connection's login and extra headers, and the tokens that it has got so far.

    A token goes where the headers say `{token}`, and otherwise as a bearer token. In the first
    case a password can go with it, as when the token is for a proxy.
    """

    def __init__(
        self, login: Login | None, command: TokenCommand | None, headers: Mapping[str, str]
    ) -> None:
        self._headers = headers
        self._placed = any(_PLACEHOLDER in value for value in headers.values())
        self._token = login.token if login else ""
        self._command = None if self._token or (login and not self._placed) else command
        self.login = login if login and login.username else None
        """The user name and password, if there are any."""
        self.exchanged = ""
        """The token that Airflow 3 gave for the password."""
        sources = (login.origin if login else "", "`token_command`" if self._command else "")
        self.origin = " and ".join(filter(None, sources)) or ("`headers`" if headers else "")
        """Where the login came from, for messages. Empty if there is none."""
        if self._placed and not (self._token or self._command):
            raise PluginError(
                f"A header holds {_PLACEHOLDER}, but there is no token. "
                f"Set `access.token_command`, or {TOKEN}."
            )
        self._secrets = {self._token, self._basic, self.login.password if self.login else ""}
        words = (word for value in headers.values() for word in re.split(r"[\s;,=]+", value))
        self._secrets |= {word for word in words if len(word) >= _SHORTEST_SECRET}

    @property
    def has_token(self) -> bool:
        return bool(self._token or self._command)

    def bearer(self) -> str:
        return self.exchanged or ("" if self._placed else self._current_token())

    def extra_headers(self) -> dict[str, str]:
        token = self._current_token() if self._placed else ""
        return {name: value.replace(_PLACEHOLDER, token) for name, value in self._headers.items()}

    def headers(self, basic: bool) -> dict[str, str]:
        """The headers of one request. With `basic`, a password is sent in place of a token."""
        if basic and self._basic:
            return {"authorization": f"Basic {self._basic}"} | self.extra_headers()
        bearer = self.bearer()
        return ({"authorization": f"Bearer {bearer}"} if bearer else {}) | self.extra_headers()

    def forget_tokens(self) -> bool:
        """Drop the tokens that can be replaced, and return whether there were any."""
        before = self._token, self.exchanged
        self._secrets.update(before)
        self.exchanged = ""
        if self._command or (self.login and not self._placed):
            self._token = ""
        return before != (self._token, self.exchanged)

    def redacted(self, text: str) -> str:
        """Text from elsewhere, on one line and without the secrets that it may echo."""
        secrets = {*self._secrets, self._token, self.exchanged} - {""}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())

    def _current_token(self) -> str:
        if self._command and not self._token:
            self._token = self._command.run()
        return self._token

    @property
    def _basic(self) -> str:
        if not self.login:
            return ""
        return base64.b64encode(f"{self.login.username}:{self.login.password}".encode()).decode()
