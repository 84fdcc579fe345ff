name: nightshift-pulse
version: 1.0.0
description: Reminders and watchers that come back in the same chat. Adds the pulse tool and /pulse.
provides_tools:
  - pulse
