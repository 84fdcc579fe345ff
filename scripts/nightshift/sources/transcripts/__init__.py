"""The one streaming reader of transcripts: Hermes, OpenClaw and Claude Code, in files and in databases.

`reader.read_transcripts(path)` yields a `model.Transcript` for each conversation. Its format (`hermes`, `openclaw`,
`claude_code`) turns rows into entries, `turns` groups those, and `outline` finds the live branch.
"""
