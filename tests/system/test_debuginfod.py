"""Downloads of debug data, by the real client from a stand-in server on loopback."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import NO_GRAPHS, VIGIL, finish, fresh, record, run, short_split, start, wait_until


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, content = self.server, self.server.content
        if server.build_id not in self.path:
            self.send_error(404)
            return
        server.is_asked = True
        if server.trouble != "silent":
            self.send_response(200)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if server.trouble else content)
        if server.trouble in ("silent", "stalls"):
            server.released.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.content, made.released = short_split().read_bytes(), threading.Event()
        made.build_id = run("readelf", "-n", short_split()).out.split("Build ID: ")[1].split()[0]
        made.is_asked = False
        threading.Thread(target=made.serve_forever, args=(0.05,)).start()
        yield made
        made.released.set()
        made.shutdown()


@pytest.mark.parametrize(
    ("trouble", "place"),
    [("stalls", "HOME"), ("silent", "XDG_CACHE_HOME"), ("breaks off", "DEBUGINFOD_CACHE_PATH")],
)
def test_a_download_that_was_cut_short_is_tried_again_by_the_next_run(server, trouble, place):
    run("strip", short_split(), "-o", stripped := fresh())
    (home := fresh()).mkdir()
    env = {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
        "no_proxy": "127.0.0.1",
        "HOME": str(home),
        place: str(home),
        **NO_GRAPHS,
    }
    server.trouble = trouble
    first = start(VIGIL, "run", "--cpu", "-o", fresh(), "sh", "-c", f"{stripped}; echo", env=env)
    first.stdout.readline()
    wait_until(lambda: server.is_asked)
    # One that comes before the command's end is known goes to the command.
    while trouble != "breaks off" and first.poll() is None:
        first.send_signal(signal.SIGINT)
        server.released.wait(1.5)
    finish(first, None)
    server.trouble = None
    assert record(stripped, options="--cpu", env=env).profile().total("heavy") > 0
