"""An invented market and an invented web shop's trackers, served on loopback and read by the real clients."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

from invented_market import SUSPENDED, InventedMarket
from invented_trackers import REPO, TEAM, InventedTrackers

EVENING = datetime.fromisoformat("2026-09-18T21:00+08:00")
TRY = [["trade_cal.py", "2026-09-30", "--next"]]


def web_shop():
    shop = InventedTrackers(EVENING)
    shop.workflow("Tests", "failure", "success")
    shop.pull(42, "Show glaze colours on the order page", 31, reviewers=["jun"])
    shop.ticket(31, "Take deposits online", "started", 130, points=5, assignee="Mara")
    shop.ticket(32, "Email a receipt", "unstarted", 20, points=2, relations=[("blocks", 31, "started")])
    shop.ticket(29, "Photograph the celadon range", "completed", 50, points=8)
    shop.ticket(30, "List wholesale prices", "completed", 170, points=3)
    shop.ticket(21, "Set up the catalogue", "completed", 400, points=8, cycle=7)
    shop.ticket(22, "Add a basket", "completed", 260, points=5, cycle=7)
    return shop


def stage(home, stack):
    market, shop = InventedMarket(EVENING.date()), web_shop()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_github = self.path.startswith("/github/")
            self.send(json.dumps(shop.github("", self.path)[1]).encode() if is_github else market.answer(self.path))

        def do_POST(self):
            self.send(
                json.dumps(shop.linear(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
            )

        def send(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    stack.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}"
    with open(home / ".env", "a", encoding="utf-8") as env:
        env.write("\nLINEAR_API_KEY=invented-linear-key\n")
    return {
        "stock": {
            "label": "Invented data: no price or company here is real.",
            "watchlist": ["600519", "000415.SZ", SUSPENDED],
            "pause_seconds": 0,
            "base_urls": market.base_urls(url),
        },
        "projects": {
            "watch": [{"name": "web-shop", "github": REPO, "linear": TEAM}],
            "github_url": f"{url}/github",
            "linear_url": f"{url}/linear",
        },
    }
