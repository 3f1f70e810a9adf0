"""/v1/chat/completions, through the openai client."""

import json

import pytest

from support.text_models import EOS, KINDS, WEATHER, folder_of, parrot, variant

ARGUMENTS = {"city": "東京", "days": 2}
HERMES = json.dumps({"name": "weather", "arguments": ARGUMENTS})
XML = "<function=weather><parameter=city>東京</parameter><parameter=days>2</parameter></function>"
# The pieces of a reply, those that are special tokens, and how the template ends the prompt.
REPLIES = {
    "qwen3": (["<think>", "Hm.", "</think>", "<tool_call>", HERMES, "</tool_call>"], [], ""),
    "qwen3_5": (["Hm.", "</think>", "<tool_call>", XML, "</tool_call>"], [], "<think>\n"),
    "gemma4": (
        [
            *("<|channel>", "thought\nHm.", "<channel|>", "<|tool_call>", "call:weather{city:"),
            *('<|"|>', '東京<|"|>,days:2}', "<tool_call|>"),
        ],
        ["<|channel>", "<channel|>", "<|tool_call>", '<|"|>', "<tool_call|>"],
        "",
    ),
    "llama3": (
        ["<|python_tag|>", HERMES.replace("arguments", "parameters")],
        ["<|python_tag|>"],
        "",
    ),
}


def streamed(served, **fields):
    """The whole answer, as the client puts it together from a stream."""
    fields = {"model": "tiny", "messages": [{"role": "user", "content": "x"}]} | fields
    with served.client.chat.completions.stream(**fields) as stream:
        return stream.until_done().current_completion_snapshot.choices[0]


def test_whole_and_streamed_answers_are_tw_llms(served):
    fields = {"temperature": 1.2, "seed": 4}
    expected = served.llm.chat([{"role": "user", "content": "x"}], logprobs=2, **fields)
    fields |= {"max_completion_tokens": 32, "max_tokens": 1, "tools": []}
    fields |= {"logprobs": True, "top_logprobs": 2, "response_format": {"type": "text"}}
    for choice in (served.chat(**fields).choices[0], streamed(served, **fields)):
        assert (choice.message.role, choice.message.content) == ("assistant", expected.text)
        assert (choice.finish_reason, choice.message.tool_calls) == (expected.finish_reason, None)
        entries = choice.logprobs.content
        logprobs = [entry.logprob for entry in expected.logprobs]
        assert [entry.logprob for entry in entries] == pytest.approx(logprobs, abs=1e-4)
        assert {len(entry.top_logprobs) for entry in entries} == {2}
        shown = (bytes(entry.bytes) for entry in entries if not entry.token.endswith(">"))
        assert b"".join(shown).decode(errors="replace") == expected.text


def test_each_of_n_answers_has_the_next_seed(served):
    def texts(**fields):
        reply = served.chat(temperature=1.2, max_tokens=20, **fields)
        return [choice.message.content for choice in reply.choices]

    assert texts(n=2, seed=4) == texts(seed=4) + texts(seed=5) != texts(seed=4) * 2


@pytest.mark.parametrize("family", REPLIES)
def test_reasoning_and_tool_calls(serve, family):
    pieces, special, opening = REPLIES[family]
    served = serve(parrot(pieces, special))
    fields = {"tools": [WEATHER], "extra_body": {"chat_template_kwargs": {"opening": opening}}}
    for choice in (served.chat(**fields).choices[0], streamed(served, **fields)):
        [call] = choice.message.tool_calls
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", ARGUMENTS)
        assert (call.type, choice.finish_reason) == ("function", "tool_calls")
        assert not choice.message.content
        reasoning = getattr(choice.message, "reasoning_content", None)
        assert reasoning == (None if family == "llama3" else "Hm.")


def test_several_calls_their_results_and_tool_choice(serve):
    pieces = [f"Both. <tool_call>{HERMES}</tool_call>", f"\n<tool_call>{HERMES}</tool_call>"]
    served = serve(parrot(pieces))
    message = served.chat(tools=[WEATHER]).choices[0].message
    assert (message.content, len({call.id for call in message.tool_calls})) == ("Both.", 2)
    assert len(streamed(served, tools=[WEATHER]).message.tool_calls) == 2
    assert len(streamed(served, tools=[WEATHER], parallel_tool_calls=False).message.tool_calls) == 1
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "cold"}
    history = [{"role": "user", "content": "x"}, message, result]
    [choice] = served.chat(history, tools=[WEATHER], tool_choice="none").choices
    assert (choice.message.content, choice.finish_reason) == ("".join(pieces), "stop")


@pytest.mark.parametrize("token", [EOS, 40])
def test_the_tokenizers_eos_ends_a_turn_beside_the_given_tokens(serve, token):
    fields = {"logit_bias": {token: 100}, "max_tokens": 5, "extra_body": {"stop_token_ids": [40]}}
    [choice] = serve(variant()).chat(**fields).choices
    assert (choice.message.content, choice.finish_reason) == ("", "stop")


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_turn_reports_cached_tokens(serve, kind):
    served, messages = serve(folder_of(kind)), [{"role": "user", "content": "#" * 100}]
    first = served.chat(messages, max_tokens=30)
    messages += [first.choices[0].message, {"role": "user", "content": "and?"}]
    usage = {"stream": True, "stream_options": {"include_usage": True}}
    *_, last = served.chat(messages, max_tokens=1, **usage)
    assert first.usage.prompt_tokens_details.cached_tokens == 0
    assert 100 < last.usage.prompt_tokens_details.cached_tokens < first.usage.prompt_tokens
