"""How a note reaches a person or the agent."""
