"""An HTTP server on 127.0.0.1 that answers with a function of the test's."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def serve(answer):
    """Yield an object with `url` and `requests`.

    `answer(request)` returns (status, body) or (status, body, headers); a body that is not text or bytes is
    sent as JSON. None drops the connection. A request has method, path, headers, body and json().
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
            request.json = lambda: json.loads(body)
            requests.append(request)
            if (reply := answer(request)) is None:
                return
            status, content, *extra = reply
            text = content if isinstance(content, (str, bytes)) else json.dumps(content)
            raw = text.encode() if isinstance(text, str) else text
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(raw),
                    **dict(*extra),
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(raw)

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=requests)
        finally:
            server.shutdown()


def wait_for(condition, what, seconds=90):
    """Return the first true value of `condition()`. The limit is generous: it only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value
