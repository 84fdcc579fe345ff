"""Write invented conversations in OpenClaw's formats. The demo, the tests and the benchmarks use this."""

import json
from datetime import datetime, timezone

MODEL = "claude-opus-4-7"


def stamp(at):
    return datetime.fromtimestamp(at, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def exchange(at, request, reply, calls=(), cost=0.0, seconds=4, **fields):
    """The messages of one turn. A call is (command, output); a reply of None is a turn that was killed."""

    def message(role, offset, content, **more):
        return {"role": role, "content": content, "timestamp": round((at + offset) * 1000), **more}

    usage = {"input": 400, "output": 100, "cacheRead": 9000, "cacheWrite": 500, "cost": {"total": cost}}
    model = {"api": "anthropic-messages", "provider": "anthropic", "model": MODEL, "usage": usage}
    yield message("user", 0, [{"type": "text", "text": request}])
    for number, (command, output) in enumerate(calls):
        call = {"type": "toolCall", "id": f"toolu_{at:.0f}_{number}", "name": "exec", "arguments": {"command": command}}
        yield message("assistant", 1, [call], stopReason="toolUse", **model)
        text = [{"type": "text", "text": output}]
        yield message("toolResult", 2, text, toolCallId=call["id"], toolName="exec", isError="Error" in output)
    if reply is not None:
        yield message(
            "assistant", seconds, [{"type": "text", "text": reply}], **{"stopReason": "stop", **model, **fields}
        )


def transcript_rows(turns, session="s1"):
    yield {"type": "session", "version": 3, "id": session, "timestamp": stamp(0), "cwd": "/home/mara"}
    for number, message in enumerate(message for turn in turns for message in turn):
        link = {"id": f"{number + 1:08x}", "parentId": f"{number:08x}" if number else None}
        yield {"type": "message", **link, "timestamp": stamp(message["timestamp"] / 1000), "message": message}


def trajectory_rows(turns, session="s1", system_prompt="You look after a pottery studio. " * 60):
    """As in OpenClaw, each turn repeats the history three times, cut to its first 64 messages."""
    history = []

    def capped(messages):
        return messages[:64] + [{"truncated": True, "reason": "trajectory-array-size-limit"}] * (len(messages) > 64)

    for number, turn in enumerate(map(list, turns)):
        prompt, reply = (message["content"][0]["text"] for message in (turn[0], turn[-1]))
        before = {"systemPrompt": system_prompt, "prompt": prompt, "messages": capped(history)}
        history = (history + turn)[:65]
        done = {"assistantTexts": [reply], "finalPromptText": prompt, "usage": turn[-1]["usage"]}
        events = [("session.started", {"trigger": "user"}), ("context.compiled", before), ("prompt.submitted", before)]
        for call, result in zip(turn[1:-1:2], turn[2:-1:2]):
            named = {"toolCallId": result["toolCallId"], "name": "exec"}
            events.append(("tool.call", {**named, "arguments": call["content"][0]["arguments"]}))
            events.append(("tool.result", {**named, "isError": result["isError"], "result": result["content"]}))
        events += [("model.completed", {**done, "messagesSnapshot": capped(history)}), ("session.ended", {})]
        for seq, (kind, data) in enumerate(events, 1):
            head = {"traceSchema": "openclaw-trajectory", "schemaVersion": 1, "traceId": session, "source": "runtime"}
            run = {"sessionId": session, "runId": f"run-{number}", "modelId": MODEL}
            yield {**head, "type": kind, "ts": stamp(turn[0]["timestamp"] / 1000), "seq": seq, **run, "data": data}


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
    return path
