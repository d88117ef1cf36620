"""A web server with scripted answers, for faults that a real Airflow does not show on demand."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

HANG_UP = None


@dataclass
class Request:
    route: str
    query: dict
    headers: Message
    body: dict | None


class Scripted:
    """`routes` maps "GET /path" to a list of answers, of which the last repeats.

    The route "*" serves all others.

    An answer is (status, body), (status, body, headers), HANG_UP, or a function from the request
    to one of those.
    """

    def __init__(self, routes=None, tls=None):
        self.routes = {"GET /api/v2/version": [(200, {"version": "3.1.0"})], **(routes or {})}
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def seen(self, route):
        return [request for request in self.requests if request.route == route]

    def _answer(self, request):
        self.requests.append(request)
        answers = self.routes.get(request.route) or self.routes.get("*", [(404, {})])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        return answer(request) if callable(answer) else answer

    def _handler(self):
        script = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                route = f"{self.command} {url.path}"
                request = Request(route, parse_qs(url.query), self.headers, json.loads(sent or "0"))
                if (answer := script._answer(request)) is HANG_UP:
                    return
                status, body, headers = (*answer, {})[:3]
                content = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response_only(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = serve

        return Handler
