#!/usr/bin/env python3
"""Write one entry to memory.db: an event, a lesson, a decision, a person or a fact.

Secrets are masked. The same entry on the same day is stored once.
"""

from __future__ import annotations

from nightshift.core.cli import new_parser, print_json, run
from nightshift.core.clock import parse_day
from nightshift.core.context import load_context
from nightshift.core.errors import UsageError
from nightshift.core.secrets import masker
from nightshift.core.text import one_line, printable
from nightshift.store.memory import TABLES, add_entry, open_memory

MAX_ENTRY_CHARS = 100_000


def main(argv: list[str] | None = None) -> int:
    parser = new_parser(
        __doc__,
        'memlog.py "Moved the blog to the new host" "DNS took two hours"',
        'memlog.py --type lesson --date 2026-05-20 "Lower the TTL a day before a move"',
    )
    parser.add_argument("title")
    parser.add_argument("content", nargs="?", default="")
    parser.add_argument("--date", default="today", help="the day that it belongs to (default: today)")
    parser.add_argument("--type", type=str.lower, choices=list(TABLES), default="daily_log")
    parser.add_argument("--json", action="store_true", help="print the entry's type, id and date")
    args = parser.parse_intermixed_args(argv)
    context = load_context(args.hermes_home, args.dry_run)
    day = parse_day(args.date, context.now.date())
    if len(args.title) + len(args.content) > MAX_ENTRY_CHARS:
        raise UsageError(
            f"an entry holds at most {MAX_ENTRY_CHARS:,} characters; save the text as a file and log its path"
        )
    mask = masker(context.home)
    title, content = mask(one_line(printable(args.title))), mask(printable(args.content).strip())
    if not title:
        raise UsageError("the title is empty; say in a few words what happened")
    entry_id, is_new = None, True
    with open_memory(context.home, read_only=context.dry_run) as db:
        if not context.dry_run:
            entry_id, is_new = add_entry(db, args.type, title, content, day=day, now=context.now, source="memlog")
    if args.json:
        print_json({"type": args.type, "id": entry_id, "date": day.isoformat(), "title": title, "new": is_new})
    else:
        verb = "Would log" if context.dry_run else "Logged" if is_new else "Already logged:"
        print(f"{verb} {args.type}{f' {entry_id}' if entry_id else ''} for {day}: {title}")
    return 0


if __name__ == "__main__":
    raise SystemExit(run(main))
