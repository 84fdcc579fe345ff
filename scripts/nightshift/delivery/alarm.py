"""Tell the user when the runner itself cannot start: broken settings must not look like a quiet day."""

from __future__ import annotations

import sqlite3
from contextlib import suppress
from pathlib import Path

from nightshift.core import clock
from nightshift.core.context import Context
from nightshift.core.errors import Failure, explain
from nightshift.core.files import read_json
from nightshift.core.secrets import masker
from nightshift.core.settings import Settings, parse_settings, settings_path
from nightshift.delivery.post import flush
from nightshift.store import alerts, outbox
from nightshift.store.ledger import open_ledger

ROUTE_KEYS = ("timezone", "quiet_hours", "notify", "agent")


def all_clear(context: Context, db: sqlite3.Connection) -> None:
    """The runner works. Keep how to reach the user, for the day that the settings cannot be read."""
    route = {key: context.settings.table.values.get(key) for key in ROUTE_KEYS}
    route["timezone"] = getattr(context.zone, "key", None) or route["timezone"]
    # A sender's arguments may hold a token, which must not be copied. Such a route is not kept.
    outbox.remember(db, "route", route if masker(context.home)(str(route)) == str(route) else None)
    alerts.record(db, alerts.RUNNER, "", context.epoch)


def _route(home: Path, db: sqlite3.Connection) -> Settings:
    """The delivery settings as they are written, if that part is sound; else as they last worked."""
    with suppress(Failure, OSError, AttributeError):
        written = {key: value for key, value in read_json(settings_path(home)).items() if key.lower() in ROUTE_KEYS}
        if "notify" in map(str.lower, written):
            return parse_settings(written, home)
    return parse_settings(outbox.recall(db, "route") or {}, home)


def sound_alarm(home: Path, error: Exception) -> bool:
    """Queue an alert, once per cause, and try to send it. Returns True if the user was told of it before."""
    try:
        with open_ledger(home) as db:
            settings, zone = _route(home, db), clock.system_zone()
            with suppress(Failure):
                zone = clock.find_zone(settings.timezone, "timezone") if settings.timezone else zone
            context = Context(home, settings, zone, clock.now(zone))
            said = alerts.record(db, alerts.RUNNER, masker(home)(explain(error)), context.epoch)
            flush(context, db, at_once=bool(said))
    except (Failure, OSError):
        return False
    return not said
