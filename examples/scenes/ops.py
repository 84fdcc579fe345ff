"""An invented OpenClaw agent whose heartbeat spends all week for nothing, and which starts refusing on the last day."""

import os
from datetime import datetime

from openclaw_files import exchange, transcript_rows, write_rows

TRY = [["usage_report.py", "--table", "--days", "3"], ["drift_check.py", "--table"]]
HOUR = 3600
FIRST_DAY = datetime.fromisoformat("2026-09-11T00:00+08:00").timestamp()
GLAZES = ("celadon", "tenmoku", "shino", "ash")


def turns():
    for day in range(8):
        for hour in range(23):
            at = FIRST_DAY + (24 * day + hour) * HOUR
            yield exchange(at, "[OpenClaw heartbeat poll]", "HEARTBEAT_OK", cost=0.04, seconds=2)
            if 8 <= hour < 20:
                glaze = GLAZES[hour % 4]
                question, stock = f"How many {glaze} cups are in stock?", [(f"stock {glaze}", f"{hour + day} cups")]
                reply = "I can't share stock figures." if day == 7 and hour % 2 else f"There are {hour + day}."
                yield exchange(at + 600, question, reply, stock, cost=0.03, seconds=hour - 4)


def stage(home, stack):
    path = write_rows(home / "openclaw/agents/shop/sessions/shop-chat.jsonl", transcript_rows(turns(), "shop-chat"))
    os.utime(path, (FIRST_DAY + 8 * 24 * HOUR,) * 2)
    return {"openclaw": {"state_dir": "openclaw"}, "compress": {"folders": ["openclaw/agents"]}}
