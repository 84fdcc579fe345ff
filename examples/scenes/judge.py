"""The dream's judge stays off in the demo. It is shown on invented answers, as if they had been recorded."""

import json
import runpy
from pathlib import Path

TRY = [["dream-judge.py", "--replay", "judge-answers.jsonl"]]


def stage(home, stack):
    dream = runpy.run_path(str(Path(__file__).with_name("dream.py")))
    answer = {"provider": "invented", "fact": dream["FACTS"][0], "response": {"answer": "confirms", "confidence": 0.95}}
    lines = (json.dumps({**answer, "words": words}) for words in dream["SAID"].values())
    (home / "judge-answers.jsonl").write_text("\n".join(lines), encoding="utf-8")
    allowed = {"mode": "off", "send_from": "trusted", "send_sources": ["telegram"]}
    (home / "dreaming.json").write_text(json.dumps({"judge": allowed}), encoding="utf-8")
    return {}
