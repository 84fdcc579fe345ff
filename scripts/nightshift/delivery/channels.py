"""The ways to reach the user, and which of them this home uses."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from nightshift.core.context import Context
from nightshift.core.dotenv import read_env
from nightshift.core.errors import Failure
from nightshift.core.files import append_text
from nightshift.core.home import logs_dir
from nightshift.core.process import Finished, find_program, run_in_home
from nightshift.core.screen import defuse_attachments
from nightshift.delivery import telegram
from nightshift.sources.hermes_cli import find_launcher, run_hermes
from nightshift.store import outbox

SEND_TIMEOUT_SECONDS = 60


class Channel(NamedTuple):
    name: str
    destination: str  # For a person to read.
    send: Callable[[str], None]  # Returns only if the text was accepted.
    max_units: int | None = None


def open_channel(context: Context, db: sqlite3.Connection) -> Channel:
    """Return the channel that the settings name, else the first that the home supports."""
    notify, env = context.settings.notify, read_env(context.home)
    chat = telegram.find_chat(notify, env)
    launcher = find_launcher(context.home, context.settings)
    homes = (key.removesuffix("_HOME_CHANNEL") for key in sorted(env) if key.endswith("_HOME_CHANNEL") and env[key])
    target = notify.target or next(homes, "").lower()
    usable = {
        "command": notify.command,
        "file": notify.path,
        "hermes": launcher and notify.target,
        "telegram": chat,
    }
    name = notify.channel or next(
        (name for name in usable if usable[name]), "hermes" if launcher and target else "file"
    )
    if name == "telegram":
        if not chat:
            raise Failure(
                f"Telegram is not set up; put TELEGRAM_BOT_TOKEN and TELEGRAM_HOME_CHANNEL in {context.home}/.env"
            )
        return _telegram(context, db, chat)
    if name == "hermes":
        if not launcher:
            raise Failure("the hermes command was not found; set agent.command in nightshift.json")
        if not target:
            raise Failure('`hermes send` has nowhere to send; set notify.target, like "discord"')
        return _hermes(context, launcher, target)
    return _command(context) if name == "command" else _file(context)


def _telegram(context: Context, db: sqlite3.Connection, chat: telegram.Chat) -> Channel:
    def send(text: str) -> None:
        current = outbox.read_value(db, f"telegram chat {chat.id}", chat.id)
        reached = telegram.send(context.home, chat._replace(id=current), text)
        if reached != current:
            outbox.write_value(db, f"telegram chat {chat.id}", reached)
            notice = f"Nightshift: Telegram chat {chat.id} is now {reached}. We follow it; update .env for Hermes."
            outbox.enqueue(db, "telegram", notice, outbox.ROUTINE, context.epoch)

    topic = f", topic {chat.thread_id}" if chat.thread_id else ""
    return Channel("telegram", f"Telegram chat {chat.id}{topic}", send, telegram.MAX_UNITS)


def _hermes(context: Context, launcher: list[str], target: str) -> Channel:
    def send(text: str) -> None:
        arguments = ["send", "--to", target]
        _check(
            "hermes send", run_hermes(launcher, context.home, arguments, SEND_TIMEOUT_SECONDS, defuse_attachments(text))
        )

    return Channel("hermes", f"{target}, through `hermes send`", send)


def _command(context: Context) -> Channel:
    argv = context.settings.notify.command
    if not find_program(argv[0], context.home):
        raise Failure(f"notify.command: {argv[0]} is not an executable program; correct its path or its mode")

    def send(text: str) -> None:
        _check(argv[0], run_in_home(context.home, argv, SEND_TIMEOUT_SECONDS, stdin=text + "\n"))

    return Channel("command", f"the command {argv[0]}", send)


def _file(context: Context) -> Channel:
    path = context.settings.notify.path or logs_dir(context.home) / "messages.log"

    def send(text: str) -> None:
        append_text(path, f"--- {context.now:%Y-%m-%d %H:%M}\n{text}\n\n")

    return Channel("file", f"the file {path}", send)


def _check(sender: str, finished: Finished) -> None:
    if not finished.ok:
        raise Failure(f"{sender}: {finished.complaint}")
