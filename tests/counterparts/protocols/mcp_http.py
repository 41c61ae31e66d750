"""Drives `/mcp` with the official client, in both eras. Arguments: the server's URL and a token."""

import asyncio
import sys

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client


async def visit(mode: str, revision: str) -> None:
    questions: list[str] = []
    progress: list[float] = []

    async def accept(_context: object, question: types.ElicitRequestParams) -> types.ElicitResult:
        questions.append(question.message)
        return types.ElicitResult(action="accept", content={})

    async def report(done: float, _total: float | None, _message: str | None) -> None:
        progress.append(done)

    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {sys.argv[2]}"}, timeout=120) as http:
        transport = streamable_http_client(f"{sys.argv[1]}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=accept) as client:
            assert client.protocol_version == revision, client.protocol_version
            assert {"kit_sum", "agent_toolcell"} <= {tool.name for tool in (await client.list_tools()).tools}
            assert (await client.call_tool("kit_sum", {"numbers": [1, 2]})).structured_content == {"sum": 3, "count": 2}
            assert len((await client.call_tool("kit_parts", {})).content) == 7
            await client.call_tool("kit_steps", {"count": 2}, progress_callback=report)
            assert progress == [1, 2], progress
            assert (await client.call_tool("kit_wipe", {})).content[0].text == "wiped"
            assert (await client.call_tool("agent_toolcell", {"message": "pay 1"})).content[0].text == "paid"
            assert len(questions) == 2 and "payment 0" in questions[1], questions


asyncio.run(visit("legacy", "2025-11-25"))
asyncio.run(visit("auto", "2026-07-28"))
