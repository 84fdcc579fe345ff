"""An invented settings file with a slip in it, and a client that has run into its usage limit."""

TRY = [
    ["config_guard.py", "--status"],
    ["shim_classify.py", "--exit-code", "1", "--stdout", "workspace/client-output.txt", "--dry-run"],
]


def stage(home, stack):
    (home / "workspace/kiln-monitor.json5").write_text("// Invented.\n{\n  probe: 'kiln-1'\n  alarmCelsius: 1290,\n}\n")
    (home / "workspace/client-output.txt").write_text("Weekly limit reached, resets Mon 9am (Asia/Shanghai)\n")
    return {"guard": {"files": ["workspace/kiln-monitor.json5"]}}
