"""The Telegram channel, against a stand-in for the Bot API on loopback."""

import pytest

from support.loopback import serve

TOKEN = "123456:invented-token"
OK = (200, {"ok": True, "result": {"message_id": 1}})


def refusal(status, description, **parameters):
    return status, {"ok": False, "error_code": status, "description": description, "parameters": parameters}


@pytest.fixture
def api(home):
    replies = []
    with serve(lambda request: replies.pop(0) if replies else OK) as server:
        home.keep_only()
        home.configure(notify=None)
        home.write("config.yaml", f"platforms: {{telegram: {{extra: {{base_url: '{server.url}/bot'}}}}}}")
        home.write(".env", f"TELEGRAM_BOT_TOKEN={TOKEN}\r\nTELEGRAM_HOME_CHANNEL=-42\r\n".encode("utf-8-sig"))
        home.add_job("mine", "cat text", schedule="")
        server.replies = replies
        server.field = lambda name: [request.json().get(name) for request in server.requests]
        yield server


def say(home, text, **options):
    home.write("text", text)
    home.run("run_job.py", "mine", **options)


def add_env(home, line):
    home.write(".env", (home / ".env").read_bytes() + line.encode())


def test_text_is_sent_plain_to_the_home_chat(home, api):
    say(home, "a_b *c* <d>")
    (request,) = api.requests
    assert request.path == f"/bot{TOKEN}/sendMessage"
    assert request.json() == {"chat_id": "-42", "text": "a_b *c* <d>", "disable_web_page_preview": True}


def test_a_long_text_is_split_by_utf16_units_and_a_retry_repeats_no_part(home, api):
    api.replies += [OK, refusal(502, "Bad Gateway")]
    say(home, "😀" * 5000)
    home.run("watchdog.py", "--retry-now")
    assert [len(text) for text in api.field("text")] == [2048, 2048, 2048, 904]
    assert home.status()["undelivered"] == 0


@pytest.mark.parametrize(("thread", "sent"), [("7", 7), ("1", None)])
def test_a_topic_is_named_unless_it_is_the_general_one(home, api, thread, sent):
    add_env(home, f"TELEGRAM_HOME_CHANNEL_THREAD_ID={thread}")
    say(home, "hello")
    assert api.field("message_thread_id") == [sent]


def test_a_deleted_topic_falls_back_to_the_main_chat(home, api):
    home.configure(notify={"chat_id": -43, "thread_id": 7})
    api.replies.append(refusal(400, "Bad Request: message thread not found"))
    say(home, "hello")
    assert (api.field("chat_id"), api.field("message_thread_id")) == (["-43", "-43"], [7, None])


def test_a_short_429_is_waited_out(home, api):
    api.replies.append(refusal(429, "Too Many Requests", retry_after=1))
    say(home, "hello")
    assert (api.field("text"), home.status()["undelivered"]) == (["hello", "hello"], 0)


def test_a_long_429_holds_back_even_new_messages_until_its_time(home, api):
    api.replies.append(refusal(429, "Too Many Requests", retry_after=600))
    say(home, "one")
    say(home, "two", at="2026-02-06T12:09Z")
    assert len(api.requests) == 1
    home.run("watchdog.py", at="2026-02-06T12:10Z")
    assert api.field("text") == ["one", "one", "two"]


def test_an_upgraded_group_is_followed_remembered_and_reported(home, api):
    api.replies.append(refusal(400, "upgraded to a supergroup", migrate_to_chat_id=-1009876543210))
    say(home, "one")
    say(home, "two")
    assert api.field("chat_id") == ["-42", *["-1009876543210"] * 3]
    assert "chat -42 is now -1009876543210" in api.field("text")[2]


def test_the_proxy_is_used(home, api):
    with serve(lambda request: OK) as proxy:
        add_env(home, f"TELEGRAM_PROXY={proxy.url}")
        say(home, "hello")
    assert ([request.path for request in proxy.requests], api.requests) == ([f"{api.url}/bot{TOKEN}/sendMessage"], [])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (refusal(401, f"Unauthorized: /bot{TOKEN}/"), "check TELEGRAM_BOT_TOKEN"),
        (refusal(403, "Forbidden: bot was blocked"), "unblock the bot"),
        ((502, f"<html>{TOKEN}</html>"), "something other than JSON"),
        ((200, []), "Telegram answered HTTP 200"),
        (None, "the connection failed"),
    ],
)
def test_a_refusal_keeps_the_message_and_never_shows_the_token(home, api, reply, words):
    api.replies.append(reply)
    say(home, "hello")
    status = home.status()
    assert (len(api.requests), status["undelivered"], status["ok"]) == (1, 1, False)
    assert words in status["delivery_error"]
    assert b"invented-token" not in (home / "nightshift/ledger.db").read_bytes()


def test_a_mangled_token_is_refused_before_any_request(home, api):
    add_env(home, "TELEGRAM_BOT_TOKEN=123456 invented/token")
    say(home, "hello")
    assert api.requests == []
    assert "copy it into .env again" in home.status()["delivery_error"]


def test_a_broken_config_yaml_stops_neither_jobs_nor_messages(home, api):
    home.configure(timezone=None)
    home.write("config.yaml", (home / "config.yaml").read_text() + "\ntimezone: UTC\n")
    home.install("--only", "core")
    say(home, "")
    home.write("config.yaml", (home / "config.yaml").read_text() + "model: [oops\n")
    say(home, "hello")
    assert api.field("text") == ["hello"]


def test_a_users_script_named_like_a_standard_module_is_never_imported(home, api):
    home.install("--only", "core")
    home.write("scripts/calendar.py", "raise SystemExit('the wrong calendar')")
    say(home, "hello")
    assert api.field("text") == ["hello"]
