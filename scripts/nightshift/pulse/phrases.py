"""Times as people type them: `in 2h`, `at 16:00`, `every 1d at 09:00`, `cron 0 9 * * 1-5`, `when silent 24h`."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from nightshift.core.clock import DAY, HOUR, MINUTE, parse_day, parse_time, parse_time_of_day
from nightshift.core.errors import UsageError
from nightshift.core.schedule import WEEKDAYS, parse_schedule
from nightshift.core.text import shorten
from nightshift.store.wakes import CRON, EVERY, ONCE, SILENCE

FORMS = '"in 2h", "at 16:00", "at 2027-01-15T09:00", "every 1d at 09:00", "cron 0 9 * * 1-5" or "when silent 24h"'
LONGEST_SECONDS = 100 * 366 * DAY  # Keeps every sum inside what datetime can hold.
_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_UNIT = r"(?:s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)(?![a-z])"
_PART = rf"(?:\d{{1,9}}(?:\.\d+)?\s*|an?\s+){_UNIT}"
_LENGTH = rf"(?:{_PART}(?:\s*(?:and\s+)?{_PART})*|(?:minute|hour|day|week)(?![a-z]))"
_TIME = r"\d{1,2}(?:[:.：]\d\d(?::\d\d)?)?(?:\s*[ap]m)?"
_WEEKDAY = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in WEEKDAYS) + ")"
_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?"
_DAY = rf"(?:today|tomorrow|{_WEEKDAY}|{_DATE})"
_END = r"(?:[,:]?\s+|$)"


class Trigger(NamedTuple):
    kind: str
    spec: dict[str, Any]
    interval: float = 0
    at: float | None = None  # Of a one-off.


def parse_length(typed: str) -> float:
    """Read `90m`, `1h30m`, `2 days` or `an hour` as seconds."""
    text = typed.strip().lower()
    if not re.fullmatch(_LENGTH, text):
        raise UsageError(f'"{shorten(typed, 40)}" is not a length of time; write one like 90m, 2h or 3d')
    parts = re.findall(rf"(?:([\d.]+)\s*|\ban?\s+|^)({_UNIT})", text)
    seconds = sum(float(number or 1) * _SECONDS[unit[0]] for number, unit in parts)
    if not 0 < seconds <= LONGEST_SECONDS:
        raise UsageError(f'"{typed}" must be more than nothing and less than 100 years')
    return float(seconds)


def say_length(seconds: float) -> str:
    """The exact form that `parse_length` reads back: `57m`, `1h30m`, `2d`."""
    left, words = round(seconds), ""
    for unit in "dhms":
        whole, left = divmod(left, _SECONDS[unit])
        words += f"{whole}{unit}" if whole else ""
    return words or "0s"


def _time_of_day(typed: str) -> timedelta:
    if typed.isdigit() and 1 <= int(typed) <= 12:
        raise UsageError(f'"at {typed}" could be morning or evening; write {int(typed)}am, {int(typed)}pm or HH:MM')
    return parse_time_of_day(typed)


def _moment(day: str, time: str, now: datetime) -> float:
    def on(when: date) -> float:
        return (datetime(when.year, when.month, when.day, tzinfo=now.tzinfo) + _time_of_day(time)).timestamp()

    if day and not re.fullmatch(_WEEKDAY, day):
        return on(parse_day(day, now.date()))
    coming = (now.date() + timedelta(ahead) for ahead in range(9))
    this_minute = now.timestamp() // MINUTE * MINUTE
    return next(
        on(when) for when in coming if WEEKDAYS[when.isoweekday() % 7].startswith(day) and on(when) >= this_minute
    )


def _repeat(length: str, time: str | None) -> Trigger:
    interval = parse_length(length)
    if time and interval % DAY:
        raise UsageError(
            f'"every {length} at {time}" needs whole days; write "every 1d at {time}" or leave the time out'
        )
    return Trigger(EVERY, {"at": _time_of_day(time).total_seconds() % DAY} if time else {}, interval)


def _weekly(day: str, time: str) -> Trigger:
    hour, minute = divmod(int(_time_of_day(time).total_seconds()) // MINUTE % 1440, 60)
    return Trigger(CRON, {"cron": f"{minute} {hour} * * {'1-5' if day == 'weekday' else day[:3]}"})


def split_phrase(typed: str, now: datetime) -> tuple[Trigger, str]:
    """Return the time that `typed` starts with, and the words after it."""
    text = typed.strip()

    def starts(pattern: str) -> re.Match[str] | None:
        return re.match(pattern + _END, text, re.IGNORECASE)

    if found := starts(rf"in\s+({_LENGTH})"):
        trigger = Trigger(ONCE, {}, at=now.timestamp() + parse_length(found[1]))
    elif found := starts(rf"(?:at\s+|on\s+)?({_DATE}(?:t|\s+)\d\d?:[\d:.]*\d(?:\s*[ap]m)?(?:z|[+-]\d\d:?\d\d)?)"):
        assert now.tzinfo
        trigger = Trigger(ONCE, {}, at=parse_time(found[1], now.tzinfo).timestamp())
    elif found := starts(rf"(?:at\s+|on\s+)?({_DAY})\s+(?:at\s+)?({_TIME})"):
        trigger = Trigger(ONCE, {}, at=_moment(found[1].lower(), found[2], now))
    elif found := starts(rf"at\s+({_TIME})(?:\s+(?:on\s+)?({_DAY}))?"):
        trigger = Trigger(ONCE, {}, at=_moment((found[2] or "").lower(), found[1], now))
    elif found := starts(rf"every\s+(weekday|{_WEEKDAY})\s+at\s+({_TIME})"):
        trigger = _weekly(found[1].lower(), found[2])
    elif found := starts(rf"every\s+({_LENGTH})(?:\s+at\s+({_TIME}))?"):
        trigger = _repeat(found[1], found[2])
    elif found := starts(r"""cron\s+(["']?)(@\w+|(?:[\w*/,-]+\s+){4}[\w*/,-]+)\1"""):
        trigger = Trigger(CRON, {"cron": parse_schedule(found[2]).text})
    elif found := starts(rf"when\s+silent\s+(?:for\s+)?({_LENGTH})"):
        trigger = Trigger(SILENCE, {}, parse_length(found[1]))
    else:
        raise UsageError(f'"{shorten(text, 40)}" does not start with a time; write {FORMS}')
    if trigger.at is not None and abs(trigger.at - now.timestamp()) > LONGEST_SECONDS:
        raise UsageError(f'"{found[0].strip()}" is more than 100 years away; check the year')
    return trigger, text[found.end() :]


def parse_when(typed: str, now: datetime) -> Trigger:
    trigger, rest = split_phrase(typed, now)
    if rest:
        raise UsageError(f'"{shorten(rest, 40)}" is not part of a time; write {FORMS}')
    return trigger


def parse_limit(typed: str, now: datetime) -> float:
    """Read a deadline or an expiry: a length of time from now, or a moment."""
    text = typed.strip()
    if re.fullmatch(_LENGTH, text, re.IGNORECASE):
        return now.timestamp() + parse_length(text)
    at = parse_when(f"at {text}" if text[:1].isdigit() else text, now).at
    if at is None or at <= now.timestamp():
        raise UsageError(f'"{typed}" is not a moment to come; write one like 2h, 16:00 or 2027-01-15T09:00')
    return at
