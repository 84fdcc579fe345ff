name: session-daily-writer
description: Brings the journal up to date after /new or /reset.
events:
  - session:end
