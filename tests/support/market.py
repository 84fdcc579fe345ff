"""The invented market behind a loopback server, with faults that a test can switch on for each host."""

import json
from contextlib import contextmanager
from datetime import date

from invented_market import SUSPENDED, InventedMarket
from support.loopback import serve

FRIDAY = date(2026, 9, 18)
NIGHT = "2026-09-18T23:00+08:00"
BLOCK_PAGE = (200, "<!DOCTYPE html><html><body>访问受限</body></html>".encode("gbk"))
DROP = None


class Vendors(InventedMarket):
    """`faults` maps a part of a path to a reply, or to a function of the path that returns one."""

    def __init__(self, home):
        super().__init__(FRIDAY)
        self.home, self.faults, self.server = home, {}, None

    def reply(self, request):
        if "sina_quotes" in request.path and request.headers["Referer"] != "https://finance.sina.com.cn/":
            return 403, "Forbidden"
        for part, fault in self.faults.items():
            if part in request.path:
                return fault(request.path) if callable(fault) else fault
        return 200, self.answer(request.path)

    def stuck_at(self, day):
        """A fault: the vendor still serves an earlier session."""
        return lambda path: (200, InventedMarket(day, self.holidays).answer(path))

    def edited(self, **changes):
        """A fault: the true reply with these keys of its `data` replaced."""

        def fault(path):
            reply = json.loads(self.answer(path))
            return 200, {**reply, "data": {**reply["data"], **changes}}

        return fault

    def configure(self, **settings):
        watchlist = ["600519", "000415.SZ", SUSPENDED]
        base_urls = self.base_urls(self.server.url)
        self.home.configure(stock={"watchlist": watchlist, "pause_seconds": 0, **settings, "base_urls": base_urls})

    def asked(self, part=""):
        return sum(part in request.path for request in self.server.requests)

    def folder(self, day=FRIDAY):
        return self.home / f"workspace/vault/StockReview/{day}"

    def saved(self, day=FRIDAY):
        return json.loads((self.folder(day) / "data.json").read_text(encoding="utf-8"))


@contextmanager
def invented_vendors(home):
    vendors = Vendors(home)
    with serve(vendors.reply) as vendors.server:
        vendors.configure()
        home.configure(timezone="Asia/Shanghai")
        home.now = NIGHT
        yield vendors
