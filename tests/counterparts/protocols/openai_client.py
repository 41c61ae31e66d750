"""Drives the OpenAI routes with the official client. Arguments: the server's URL and a token."""

import sys

import openai
import pydantic


class Count(pydantic.BaseModel):
    n: int


def user(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": text}]


# Strict validation holds every object and event to the client's own types.
client = openai.OpenAI(base_url=f"{sys.argv[1]}/v1", api_key=sys.argv[2], _strict_response_validation=True)
MODEL = client.models.list().data[0].id
assert client.models.retrieve(MODEL).id == "toolcell"

chat = client.chat.completions
assert chat.create(model=MODEL, messages=user("a")).choices[0].message.content == "heard: a"
with chat.stream(model=MODEL, messages=user("b"), stream_options={"include_usage": True}) as chunks:
    whole = chunks.get_final_completion()
assert (whole.choices[0].message.content, whole.usage.total_tokens) == ("heard: b", 15), whole
assert chat.parse(model=MODEL, messages=user("json"), response_format=Count).choices[0].message.parsed == Count(n=1)
for streams in (False, True):
    try:
        list(chat.create(model=MODEL, messages=user("pay 1"), stream=streams))
        raise AssertionError("a parked run passed for an answer")
    except openai.APIError as error:
        assert error.code == "parked", error

responses = client.responses
first = responses.create(model=MODEL, input="c")
assert first.output_text == responses.retrieve(first.id).output_text == "heard: c"
with responses.stream(model=MODEL, input="d", previous_response_id=first.id) as events:
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert text == events.get_final_response().output_text == "heard: d"
assert responses.parse(model=MODEL, input="json", text_format=Count).output_parsed == Count(n=1)
assert list(responses.create(model=MODEL, input="fail", stream=True))[-1].response.status == "failed"
asked = list(responses.create(model=MODEL, input="pay 1", stream=True))[-1].response
yes = {"type": "mcp_approval_response", "approval_request_id": asked.output[0].id, "approve": True}
assert responses.create(model=MODEL, previous_response_id=asked.id, input=[yes]).output_text == "paid"
assert responses.cancel(responses.create(model=MODEL, input="hang", background=True).id).status == "cancelled"
responses.delete(first.id)
