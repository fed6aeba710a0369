"""The official openai and anthropic clients against the real server."""

import json
import re
from typing import Literal

import anthropic
import openai
import pydantic
import pytest


class Person(pydantic.BaseModel):
    name: str
    age: int


class Weather(pydantic.BaseModel):
    city: str
    unit: Literal["celsius", "fahrenheit"]


ADA = [{"role": "user", "content": "Extract the person: Ada is 36 years old."}]
OSLO = [{"role": "user", "content": "What is the weather in Oslo, in celsius?"}]
TOOL = {"name": "weather", "description": "The weather in a city", "input_schema": Weather.model_json_schema()}
LONG = {"type": "object", "properties": {"story": {"type": "string", "pattern": "^Once upon "}}, "required": ["story"]}


@pytest.fixture
def chat(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, _strict_response_validation=True)
    return client.chat.completions


@pytest.fixture
def messages(url):
    return anthropic.Anthropic(base_url=url, api_key="none", max_retries=0, _strict_response_validation=True).messages


def test_both_list_the_model(url):
    assert [model.id for model in openai.OpenAI(base_url=f"{url}/v1", api_key="-").models.list()] == ["smollm2-135m"]
    assert [model.id for model in anthropic.Anthropic(base_url=url, api_key="-").models.list()] == ["smollm2-135m"]


def test_openai_parses_a_pydantic_model_whole_and_streamed(chat):
    reply = chat.parse(model="any", messages=ADA, response_format=Person)
    assert isinstance(reply.choices[0].message.parsed, Person) and reply.choices[0].finish_reason == "stop"
    options = {"include_usage": True}
    with chat.stream(model="any", messages=ADA, response_format=Person, stream_options=options) as stream:
        assert sum(event.type == "content.delta" for event in stream) > 1
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.parsed == reply.choices[0].message.parsed
    assert streamed.usage.total_tokens == reply.usage.total_tokens > reply.usage.prompt_tokens > 30


def test_openai_streams_a_tool_call_and_takes_its_result(chat):
    tools = [openai.pydantic_function_tool(Weather, name="weather")]
    with chat.stream(model="any", messages=OSLO, tools=tools, tool_choice="required", max_tokens=80) as stream:
        choice = stream.get_final_completion().choices[0]
    (call,) = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls" and isinstance(call.function.parsed_arguments, Weather)
    history = [*OSLO, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "7 degrees"}]
    reply = chat.create(model="any", messages=history, tools=tools, tool_choice="none", max_tokens=12)
    assert reply.choices[0].message.content and not reply.choices[0].message.tool_calls


@pytest.mark.parametrize(
    ("given", "pattern"),
    [
        ({"structured_outputs": {"regex": "[0-9]{3}"}}, "[0-9]{3}"),
        ({"structured_outputs": {"choice": ["red", "green"]}}, "red|green"),
        ({"structured_outputs": {"grammar": 'root ::= "a" [bc]'}}, "a[bc]"),
        ({"structured_outputs": {"grammar": 'start: "x" ("y" | "z")'}}, "x[yz]"),
        ({"structured_outputs": {"json": "answer@1"}}, '"one"'),
        ({"response_format": {"type": "json_schema", "json_schema": {"name": "answer@2"}}}, '"two"'),
        ({"response_format": {"type": "json_object"}}, r"(?s)\{.*\}"),
        ({"stop": [" ", "\n"], "n": 1, "frequency_penalty": 0.0}, r"\S*"),
    ],
)
def test_each_constraint_shapes_the_content(chat, given, pattern):
    reply = chat.create(model="any", messages=ADA, max_tokens=24, extra_body=given)
    assert re.fullmatch(pattern, reply.choices[0].message.content) and reply.usage.completion_tokens > 0


@pytest.mark.parametrize(
    ("given", "parameter"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"temperature": -1}, "temperature"),
        ({"max_tokens": "many"}, "max_tokens"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"stop": "x", "response_format": {"type": "json_object"}}, "stop"),
        ({"structured_outputs": {"regex": "a("}}, "structured_outputs.regex"),
        ({"structured_outputs": {"json": "../answer@2.json"}}, "structured_outputs.json"),
        ({"structured_outputs": {"json": LONG}, "max_tokens": 2}, "max_tokens"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages[0].content[0].type"),
        ({"messages": [{"role": "user", "content": "word " * 9000}]}, "messages"),
    ],
)
def test_what_cannot_be_honoured_is_named(chat, given, parameter):
    with pytest.raises(openai.BadRequestError) as refusal:
        chat.create(model="any", messages=ADA, extra_body=given)
    assert refusal.value.param == parameter


@pytest.mark.parametrize("streams", [False, True])
def test_a_call_that_the_budget_closed_is_never_handed_over(chat, messages, streams):
    asked = {"model": "any", "messages": [{"role": "user", "content": "Tell a long story."}], "max_tokens": 28}
    tools = [{"type": "function", "function": {"name": "tell", "parameters": LONG}}]
    reply = chat.create(**asked, tools=tools, tool_choice="required", stream=streams)
    parts = [chunk.choices[0] for chunk in reply] if streams else reply.choices
    assert parts[-1].finish_reason == "length" and "Once" not in str(parts)
    reply = messages.create(
        **asked, tools=[{"name": "tell", "input_schema": LONG}], tool_choice={"type": "any"}, stream=streams
    )
    whole = str(list(reply) if streams else reply)
    assert "stop_reason='max_tokens'" in whole and "Once" not in whole


def test_anthropic_parses_a_pydantic_model_after_thinking(messages):
    thinking = {"type": "enabled", "budget_tokens": 8}
    reply = messages.parse(model="any", max_tokens=60, messages=ADA, output_format=Person, thinking=thinking)
    assert [block.type for block in reply.content] == ["thinking", "text"]
    assert isinstance(reply.parsed_output, Person) and reply.stop_reason == "end_turn"


def test_anthropic_streams_a_tool_call_and_takes_its_result(messages):
    asked = {"model": "any", "max_tokens": 80, "tools": [TOOL], "system": "Be brief."}
    with messages.stream(**asked, messages=OSLO, tool_choice={"type": "tool", "name": "weather"}) as stream:
        pieces = [event.partial_json for event in stream if event.type == "input_json"]
        reply = stream.get_final_message()
    (call,) = reply.content
    assert reply.stop_reason == "tool_use" and Weather(**call.input) == Weather(**json.loads("".join(pieces)))
    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "7 degrees"}]}
    history = [*OSLO, {"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
    with messages.stream(**asked | {"max_tokens": 12}, messages=history, tool_choice={"type": "none"}) as stream:
        assert "".join(stream.text_stream) == stream.get_final_message().content[0].text


def test_anthropic_errors_and_stop_sequences_have_their_form(messages):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        messages.create(model="any", max_tokens=9, messages=ADA, extra_body={"container": "x"})
    assert refusal.value.body["type"] == "error" and "`container`" in refusal.value.body["error"]["message"]
    reply = messages.create(model="any", max_tokens=30, messages=ADA, stop_sequences=[" "])
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", " ")


def test_anthropic_counts_the_tokens_that_a_reply_reads(messages):
    asked = {"model": "any", "messages": OSLO, "tools": [TOOL], "system": "Be brief."}
    usage = messages.create(**asked, max_tokens=40).usage
    assert messages.count_tokens(**asked).input_tokens == usage.input_tokens + usage.cache_read_input_tokens
    assert (
        messages.count_tokens(model="any", messages=[{"role": "user", "content": "word " * 9000}]).input_tokens > 9000
    )
    with pytest.raises(anthropic.BadRequestError, match="`container`"):
        messages.count_tokens(**asked, extra_body={"container": "x"})
