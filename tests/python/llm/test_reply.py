"""Reasoning and tool calls in each family's form, wherever the text is cut."""

import json
from random import Random

import pytest

from support.text_models import WEATHER
from tilewright.llm import Result, ToolCall
from tilewright.llm.reply import ReplyParser
from tilewright.llm.tool_calls import parse_calls, schemas_of

TOOLS = schemas_of([WEATHER])
OSLO = ToolCall("weather", {"city": "Oslo", "days": 2})
ARGUMENTS = json.dumps(OSLO.arguments)
HERMES = f'<tool_call>\n{{"name": "weather", "arguments": {ARGUMENTS}}}\n</tool_call>'
XML = (
    "<tool_call>\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n"
    "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"
)
GEMMA = '<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>'
LLAMA = f'{{"name": "weather", "parameters": {ARGUMENTS}}}'


def parse(pieces, prompt="", tools=TOOLS):
    parser, result = ReplyParser(prompt, tools), Result()
    for piece in pieces:
        parser.feed(piece, result, last=False)
    parser.feed("", result, last=True)
    return result.reasoning, result.text, result.tool_calls


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("", "<think>\nHm.\n\nYes.\n</think>\n\nIt is 4.\n", ("Hm.\n\nYes.", "It is 4.\n", [])),
        ("assistant\n<think>\n", "Hm.\n</think>\n\n4", ("Hm.", "4", [])),
        ("<think>\n\n</think>\n\n", "4", ("", "4", [])),
        ("", "<think>cut </thi", ("cut </thi", "", [])),
        ("", "<|channel>thought\nHm.\n<channel|>4", ("Hm.", "4", [])),
        ("<|channel>thought\n", f"Hm.<channel|>{GEMMA}{GEMMA}", ("Hm.", "", [OSLO, OSLO])),
        ("", f"Let me see.\n\n{HERMES}\n{HERMES}\n", ("", "Let me see.", [OSLO, OSLO])),
        ("", f"<think>{HERMES}</think>{XML}", (HERMES, "", [OSLO])),
        ("", HERMES.removesuffix("</tool_call>"), ("", "", [OSLO])),
        ("", f"{LLAMA}; {LLAMA}", ("", "", [OSLO, OSLO])),
        ("", f"<|python_tag|>{LLAMA}", ("", "", [OSLO])),
    ],
)
def test_forms(prompt, text, expected):
    assert parse([text], prompt) == parse(text, prompt) == expected


@pytest.mark.parametrize(
    "text",
    [
        "  plain, with space around \n",
        "The tag <think> is text here",
        "<thi",
        "1 < 2 <tool",
        'So: <tool_call>{"name": </tool_call> went wrong',
        "<tool_call>[1]</tool_call>",
        XML[:60],
        XML.replace("2\n</parameter>", "2"),
        ' {"name": "Ada", "age": 36}',
    ],
)
def test_anything_else_stays_text(text):
    assert parse([text]) == parse(text) == ("", text, [])


@pytest.mark.parametrize("text", [HERMES, LLAMA])
def test_without_tools_there_are_no_calls(text):
    assert parse(text, tools={}) == ("", text, [])


def test_text_is_passed_on_as_it_comes():
    parser, result = ReplyParser("", TOOLS), Result()
    parser.feed("Hello <tool", result, last=False)
    assert result.text == "Hello"


def test_gemmas_values():
    body = 'call:a.b-c{s:<|"|>x:1, "y"\n{z:None}\\<|"|>, o:{<|"|>k<|"|>:[1.5,true,None]},e:{}}'
    arguments = {"s": 'x:1, "y"\n{z:None}\\', "o": {"k": [1.5, True, None]}, "e": {}}
    assert parse_calls(body, {}) == [ToolCall("a.b-c", arguments)]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, "7", "7"),
        ({"type": "string"}, "  indented\n", "  indented\n"),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "true", "true"),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, '[1, "a"]', [1, "a"]),
        (None, "words", "words"),
    ],
)
def test_xml_values_follow_their_schema(schema, text, value):
    body = f"<function=f><parameter=p>\n{text}\n</parameter></function>"
    assert parse_calls(body, {"f": {"p": schema}}) == [ToolCall("f", {"p": value})]


FRAGMENTS = [HERMES, GEMMA, LLAMA, *ReplyParser("", TOOLS).tags(), "thought", " ", "\n", "a", "<"]


def test_the_result_does_not_depend_on_the_cuts():
    random = Random(0)
    for _ in range(500):
        fragments = random.choices(FRAGMENTS, k=random.randrange(9))
        text = "".join(fragments)
        assert parse([text]) == parse(fragments) == parse(text)
