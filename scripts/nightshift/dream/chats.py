"""The provider's stores for single chats, threads and users: counted if asked, and read only where listed."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from nightshift.core.clock import DAY
from nightshift.core.context import Context
from nightshift.core.errors import Failure
from nightshift.core.files import list_folder
from nightshift.core.hermes_config import cached_config_value
from nightshift.dream.settings import DreamSettings
from nightshift.sources.facts import Fact, read_table
from nightshift.sources.history import Conversation
from nightshift.sources.holographic import CHATS_FOLDER, USERS_FOLDER, count_facts, store_key

FOLDERS = {"chat": (CHATS_FOLDER,), "thread": (CHATS_FOLDER,), "user": (USERS_FOLDER,)}  # By scope.


class ChatStore(NamedTuple):
    listed_as: str  # As in promote_from.
    path: Path
    by_thread: bool

    @property
    def key(self) -> str:
        return self.path.stem

    def owns(self, chat: Conversation) -> bool:
        """Whether the provider would file a fact from that conversation here."""
        platform = chat.source.lower()
        if self.path.parent.name == USERS_FOLDER:  # Hermes keeps no author per message, only a session's owner.
            return bool(chat.user_id) and store_key(platform, chat.user_id) == self.key
        thread = chat.thread_id if self.by_thread else ""
        return bool(chat.chat_id) and store_key(platform, chat.chat_id, thread) == self.key

    def facts(self) -> list[Fact]:
        if self.path.is_symlink():
            raise Failure(f"{self.path} is a link, so it may be another chat's store; take it out of promote_from")
        return [fact._replace(id=f"{self.key}#{fact.id}", store=self.key) for fact in read_table(self.path)]


def provider_scope(context: Context) -> str:
    value = cached_config_value(context.home, "plugins.hermes-memory-store.scope", read_only=context.dry_run)
    return str(value or "profile").strip().lower()


def _locate(listed: str, beside: Path, scope: str) -> ChatStore:
    """A chat's id may hold a colon itself, so the last part is a thread only where the files say so."""
    platform, _, rest = listed.partition(":")
    chat, _, thread = rest.rpartition(":")
    readings = [
        ChatStore(listed, beside / folder / f"{store_key(platform.lower(), rest)}.db", scope == "thread")
        for folder in FOLDERS.get(scope, (CHATS_FOLDER, USERS_FOLDER))
    ]
    if chat and scope not in ("chat", "user"):
        path = beside / CHATS_FOLDER / f"{store_key(platform.lower(), chat, thread)}.db"
        readings.insert(0, ChatStore(listed, path, by_thread=True))
    return next((each for each in readings if each.path.exists()), readings[0])


def promoted_stores(context: Context, settings: DreamSettings, main: Path) -> list[ChatStore]:
    stores = (_locate(listed, main.parent, provider_scope(context)) for listed in settings.promote_from)
    return list({store.key: store for store in stores}.values())


def overview(context: Context, settings: DreamSettings, main: Path) -> list[dict[str, Any]]:
    """Counts for each store. Only one that is listed is named, since a file's name is a chat's id."""
    promoted = {store.path: store.key for store in promoted_stores(context, settings, main)}
    folders = (CHATS_FOLDER, USERS_FOLDER) if settings.count_chat_stores else ()
    found = [path for folder in folders for path in list_folder(main.parent / folder) if path.suffix == ".db"]
    rows = []
    for path in dict.fromkeys([*promoted, *(path for path in found if not path.is_symlink())]):
        row: dict[str, Any] = {"store": promoted.get(path), "promoted": path in promoted}
        try:
            facts, new = count_facts(path, context.epoch - settings.window_days * DAY)
            rows.append({**row, "status": "ok" if path.exists() else "missing", "facts": facts, "new": new})
        except (Failure, OSError):
            rows.append({**row, "status": "unavailable", "facts": 0, "new": 0})
    return rows
