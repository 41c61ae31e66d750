"""Drives the A2A server with the official client. Arguments: the server's URL and a token."""

import asyncio
import sys
import uuid

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers.proto_helpers import get_artifact_text, get_data_parts
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError


async def send(client: Client, text: str, task: str = "") -> list[a2a.StreamResponse]:
    message = a2a.Message(message_id=str(uuid.uuid4()), role=a2a.ROLE_USER, parts=[a2a.Part(text=text)], task_id=task)
    return [event async for event in client.send_message(a2a.SendMessageRequest(message=message))]


async def main() -> None:
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {sys.argv[2]}"}, timeout=120) as http:
        plain = await create_client(sys.argv[1], ClientConfig(httpx_client=http, streaming=False))
        streaming = await create_client(sys.argv[1], ClientConfig(httpx_client=http, streaming=True))
        assert (await plain.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())).capabilities.streaming

        done = (await send(plain, "a"))[0].task
        assert (done.status.state, get_artifact_text(done.artifacts[0])) == (a2a.TASK_STATE_COMPLETED, "heard: a")
        assert await plain.get_task(a2a.GetTaskRequest(id=done.id)) == done
        assert [task.id for task in (await plain.list_tasks(a2a.ListTasksRequest())).tasks] == [done.id]

        events = await send(streaming, "pay 1")
        status = events[-1].status_update.status
        assert status.state == a2a.TASK_STATE_INPUT_REQUIRED, events
        question = get_data_parts(status.message.parts)[0]["approvals"][0]["id"]
        events = await send(streaming, f"yes {question}", events[0].task.id)
        assert "".join(get_artifact_text(event.artifact_update.artifact) for event in events) == "paid", events
        assert events[-1].status_update.status.state == a2a.TASK_STATE_COMPLETED

        waiting = (await send(plain, "pay 1"))[0].task
        assert (await plain.cancel_task(a2a.CancelTaskRequest(id=waiting.id))).status.state == a2a.TASK_STATE_CANCELED
        for task, expected in ((done.id, TaskNotCancelableError), ("none", TaskNotFoundError)):
            try:
                await plain.cancel_task(a2a.CancelTaskRequest(id=task))
                raise AssertionError(f"{task} was cancelled")
            except expected:
                pass


asyncio.run(main())
