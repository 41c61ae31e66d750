"""Drives `toolcell mcp` with the official MCP client, in both eras, and prints what it saw as JSON."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters, types


async def visit(mode):
    questions, progress = [], []

    async def accept(_context, question):
        questions.append(question)
        return types.ElicitResult(action="accept", content={})

    async def report(done, _total, _message):
        progress.append(done)

    server = StdioServerParameters(command=sys.argv[1], args=["--config", "toolcell.toml", "mcp"], env=dict(os.environ))
    async with Client(server, mode=mode, elicitation_callback=accept) as client:
        tools = await client.list_tools()
        await client.call_tool("kit_steps", {"count": 2}, progress_callback=report)
        return client.protocol_version, {
            "listed": "kit_sum" in [tool.name for tool in tools.tools],
            "sum": (await client.call_tool("kit_sum", {"numbers": [1, 2]})).structured_content,
            "parts": len((await client.call_tool("kit_parts", {})).content),
            "progress": progress,
            "wipe": (await client.call_tool("kit_wipe", {})).content[0].text,
            "questions": len(questions),
        }


print(json.dumps(dict(asyncio.run(visit(mode)) for mode in ("legacy", "auto"))))
