name: session-now-reporter
description: Sends the now table to the owner's own chat when a conversation starts, if memory.push_now is set.
events:
  - agent:start
