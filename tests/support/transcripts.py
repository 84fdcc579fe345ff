"""Transcripts of any length in each format, and checks on a short copy that share no code with the reader."""

import json
import re
from datetime import datetime

from openclaw_files import exchange, stamp, trajectory_rows, transcript_rows, write_rows
from support.home import ROOT

SAMPLES = ROOT / "tests/data/transcripts"
START = 1770000000


def epoch(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def story(turns, calls=1, output="ok"):
    for n in range(1, turns + 1):
        work = [(f"kiln check {n}.{call}", f"{output} {n}.{call}") for call in range(calls)]
        yield exchange(START + 600 * n, f"Request number {n}.", f"Answer number {n}.", work)


def _plain(turns):
    """Each message as (role, text, call or None, id of the call answered or None, time)."""
    for message in (message for turn in turns for message in turn):
        block = message["content"][0]
        call = block if block["type"] == "toolCall" else None
        yield message["role"], block.get("text", ""), call, message.get("toolCallId"), message["timestamp"] / 1000


def claude_rows(turns):
    for n, (role, text, call, answers, at) in enumerate(_plain(turns)):
        block = {"type": "text", "text": text}
        if call:
            block = {"type": "tool_use", "id": call["id"], "name": "Bash", "input": call["arguments"]}
        elif answers:
            block = {"type": "tool_result", "tool_use_id": answers, "content": text}
        kind = "assistant" if role == "assistant" else "user"
        link = {"parentUuid": f"u{n - 1}" if n else None, "uuid": f"u{n}", "sessionId": "s1", "timestamp": stamp(at)}
        yield {**link, "type": kind, "message": {"role": kind, "content": [block]}}


def export_messages(turns):
    for role, text, call, answers, at in _plain(turns):
        calls = call and [
            {"id": call["id"], "function": {"name": "terminal", "arguments": json.dumps(call["arguments"])}}
        ]
        role = "tool" if answers else role
        yield {"role": role, "content": text, "tool_calls": calls, "tool_call_id": answers, "timestamp": at}


def sharegpt_entries(turns):
    for role, text, call, answers, _ in _plain(turns):
        if call:
            text = f"<tool_call>\n{json.dumps({'name': 'terminal', 'arguments': call['arguments']})}\n</tool_call>"
        elif answers:
            text = f"<tool_response>\n{json.dumps({'tool_call_id': answers, 'content': text})}\n</tool_response>"
        yield {"from": {"user": "human", "assistant": "gpt"}.get(role, "tool"), "value": text}


WRITERS = {
    "openclaw-transcript": transcript_rows,
    "openclaw-trajectory": trajectory_rows,
    "claude-code": claude_rows,
    "hermes-export": lambda turns: [{"id": "s1", "source": "cli", "messages": list(export_messages(turns))}],
    "sharegpt": lambda turns: [{"conversations": list(sharegpt_entries(turns)), "completed": True}],
}


def write_story(path, form, turns):
    return write_rows(path, WRITERS[form](turns))


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def _objects(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(item)


def assert_valid(rows):
    """Each result follows its call, each call is answered, and the rows of a tree form one chain."""
    waiting = []
    for item in _objects(rows):
        if item.get("type") in ("toolCall", "tool_use") or "function" in item:
            waiting.append(item["id"])
        elif item.get("type") == "tool.call":
            waiting.append(item["data"]["toolCallId"])
        elif item.get("type") == "tool.result":
            waiting.remove(item["data"]["toolCallId"])
        elif item.get("role") in ("toolResult", "tool") or item.get("type") == "tool_result":
            waiting.remove(item.get("toolCallId") or item.get("tool_call_id") or item["tool_use_id"])
        elif item.get("from") == "gpt":
            assert not waiting
            waiting = [json.loads(call) for call in re.findall(r"(?s)<tool_call>(.*?)</tool_call>", item["value"])]
        elif item.get("from") == "tool":
            assert item["value"].count("<tool_response>") == len(waiting) > 0
            waiting = []
    assert waiting == []
    for own, parent in (("id", "parentId"), ("uuid", "parentUuid")):
        chain = [row for row in rows if parent in row]
        assert [row.get("logicalParentUuid", row[parent]) for row in chain] == [None, *(row[own] for row in chain)][:-1]
        assert all(row.get("firstKeptEntryId", row[own]) in [other[own] for other in chain] for row in chain)


def summary_of(rows):
    """The one object that carries the counts."""
    (carrier,) = (item for item in _objects(rows) if "original_turn_count" in item and "summary" not in item)
    return carrier
