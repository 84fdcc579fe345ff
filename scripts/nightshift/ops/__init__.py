"""What the operations tools share or delegate: short copies, usage records and the MCP protocol."""
