"""/v1/completions and the routes that lm-eval uses with it, through the openai client."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.text_models import TEMPLATE, byte_level_tokenizer, folder_of, variant

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client's word for this route
ENDLESS = {"extra_body": {"ignore_eos": True}}


def test_the_answer_is_tw_llms_and_fills_the_context_by_default(served):
    [expected] = served.llm.generate(["the quick"], max_new_tokens=None, stop_token_ids=[])
    reply = served.complete(**ENDLESS, user="me", extra_query={"unknown": 1})
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (expected.text, "length")
    assert (reply.object, reply.model) == ("text_completion", "tiny")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (expected.prompt_tokens, 200)


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0.7, "top_p": 0.8},
        {"temperature": 2, "top_k": 5},
        {"temperature": 2, "min_p": 0.5},
        {"presence_penalty": -2},
        {"logit_bias": {40: 100}},
        {"frequency_penalty": -2},
        {"repetition_penalty": 0.3},
    ],
)
def test_each_sampling_field_reaches_the_engine(served, fields):
    def text(options):
        return served.llm.generate(["the quick"], seed=5, **options)[0].text

    assert served.complete(max_tokens=32, seed=5, extra_body=fields).choices[0].text == text(fields)
    for name in fields:
        assert text({key: value for key, value in fields.items() if key != name}) != text(fields)


def test_the_defaults_are_generation_configs(serve):
    served = serve(variant(do_sample=True, top_k=4, temperature=1.5))
    sampled, greedy = (
        served.llm.generate(["the quick"], temperature=t, top_k=4, seed=1)[0] for t in (1.5, 0)
    )
    assert served.complete(max_tokens=32, seed=1).choices[0].text == sampled.text != greedy.text
    assert served.complete(max_tokens=32, temperature=0).choices[0].text == greedy.text


def test_streamed_choices_join_to_the_whole_ones(served):
    fields = {"max_tokens": 30, "temperature": 1.5, "seed": 1, "n": 2, "stop": ["e\ufffd", "o"]}
    fields |= {"prompt": ["héllo", "dog"], "echo": True, "logprobs": 0}
    whole = served.complete(**fields)
    *chunks, last = served.complete(**fields, stream=True, stream_options={"include_usage": True})
    assert len({choice.text for choice in whole.choices}) == 4
    for choice in whole.choices:
        pieces = [c.choices[0] for c in chunks if c.choices[0].index == choice.index]
        assert "".join(piece.text for piece in pieces) == choice.text
        assert choice.text.startswith(fields["prompt"][choice.index // 2])
        assert [piece.finish_reason for piece in pieces if piece.finish_reason] == [
            choice.finish_reason
        ]
        for column in ("tokens", "text_offset"):
            joined = [x for piece in pieces for x in getattr(piece.logprobs, column)]
            assert joined == getattr(choice.logprobs, column)
    assert (last.choices, last.usage) == ([], whole.usage)
    assert whole.usage.total_tokens == sum(len(c.logprobs.tokens) for c in whole.choices) - sum(
        len(served.llm.prompter.ids(prompt)) for prompt in fields["prompt"]
    )


def test_events_on_the_wire_with_a_lone_byte(served):
    lead = byte_level_tokenizer().encode("漢").ids[0]
    body = {"prompt": "a", "max_tokens": 1, "logit_bias": {lead: 100}, "logprobs": 0}
    connection = served.connect()
    connection.request("POST", "/v1/completions", json.dumps(body | {"stream": True}))
    response = connection.getresponse()
    event, done, end = response.read().decode().split("\n\n")
    assert response.getheader("content-type").startswith("text/event-stream")
    assert (done, end) == ("data: [DONE]", "")
    [choice] = json.loads(event.removeprefix("data: "))["choices"]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("\ufffd", ["bytes:\\xe6"])


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_scoring_batches_of_ids_as_lm_eval_does(served, max_tokens):
    greedy = [9, *served.llm.generate([[9]], max_new_tokens=6)[0].token_ids]
    prompts = [greedy, list(range(50, 90)), [7], greedy]
    reply = served.complete(prompts, echo=True, logprobs=1, max_tokens=max_tokens, seed=1234)
    for ids, choice in zip(prompts, reply.choices, strict=True):
        scores, tops = choice.logprobs.token_logprobs, choice.logprobs.top_logprobs
        assert len(scores) == len(tops) == len(ids) + max_tokens
        assert scores[0] is tops[0] is None
        assert scores[1 : len(ids)] == pytest.approx(served.llm.score(ids).tolist(), abs=1e-4)
        is_greedy = all(s == max(top.values()) for s, top in zip(scores[1:], tops[1:], strict=True))
        assert is_greedy == (ids[0] != 50)


def test_logprobs_may_be_true_or_false(served):
    def logprobs(value):
        return served.complete(max_tokens=1, logprobs=value).choices[0].logprobs

    assert (logprobs(True).tokens, logprobs(False)) == (logprobs(1).tokens, None)


def test_offsets_point_at_the_tokens_past_an_added_bos(serve):
    letter = byte_level_tokenizer().token_to_id("z")
    fields = {"echo": True, "logprobs": 0, "max_tokens": 2, "logit_bias": {letter: 100}}
    [choice] = serve(folder_of("ring")).complete("the lazy dog", **fields).choices
    tokens, offsets = choice.logprobs.tokens, choice.logprobs.text_offset
    assert (choice.text, tokens[0]) == ("the lazy dogzz", "<bos>")
    ends = [*offsets[2:], None]
    assert [choice.text[a:b] for a, b in zip(offsets[1:], ends, strict=True)] == tokens[1:]


def test_concurrent_requests_get_what_they_would_alone(served):
    def work(seed):
        return served.complete([seed] * seed, max_tokens=20, temperature=1, seed=seed).choices

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, range(1, 25))) == list(map(work, range(1, 25)))


def test_models_and_the_tokenizers_routes(serve):
    served = serve(folder_of("ring"))
    assert [model.id for model in served.client.models.list()] == ["tiny"]
    assert served.client.models.retrieve("tiny").max_model_len == served.llm.max_length
    ids = byte_level_tokenizer().encode("héllo<eos>").ids
    body = {"prompt": "héllo<eos>"}
    assert served.send("/tokenize", body | {"add_special_tokens": False})[1]["tokens"] == ids
    assert served.send("/tokenize", body)[1]["tokens"] == [1, *ids]
    assert served.send("/detokenize", {"tokens": ids}) == (200, body)
    named = {"bos_token": "<bos>", "eos_token": "<eos>", "pad_token": None}
    assert served.send("/tokenizer_info") == (200, named | {"chat_template": TEMPLATE})


def test_a_model_without_a_tokenizer_scores_ids(serve):
    served = serve(variant(tokenizer=False))
    [choice] = served.complete([5, 6], echo=True, logprobs=1, max_tokens=0).choices
    assert (choice.text, choice.logprobs.tokens) == ("", ["token_id:5", "token_id:6"])
    assert served.send("/tokenizer_info")[0] == 400
