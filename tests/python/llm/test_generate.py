"""tw.LLM's results and options."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import tilewright as tw
from support.text_models import (
    EOS,
    KINDS,
    TURN,
    VOCABULARY,
    byte_level_tokenizer,
    folder_of,
    parrot,
    their_decoding,
    their_model,
    variant,
)

PROMPT = "the quick brown fox"
IDS = byte_level_tokenizer().encode(PROMPT).ids


@pytest.fixture(scope="module")
def llm():
    with tw.LLM(folder_of(), precision="fp32", max_length=128) as llm:
        yield llm


@pytest.fixture(scope="module")
def greedy(llm):
    return answer(llm, stop_token_ids=[]).token_ids


def answer(llm, prompt=PROMPT, **options):
    [result] = llm.generate([prompt], **options)
    return result


@torch.no_grad()
def their_logits(ids, kind="paged"):
    return their_model(kind)(torch.tensor([ids]), use_cache=False).logits[0]


@pytest.mark.parametrize("kind", KINDS)
def test_greedy_text_is_transformers(kind):
    prompts = [IDS, np.arange(4, 44), torch.tensor([7])]
    llm = tw.LLM(folder_of(kind), precision="fp32", batch_size=2)
    for prompt, result in zip(prompts, llm.generate(prompts, stop_token_ids=[]), strict=True):
        logits = their_logits([*map(int, prompt), *result.token_ids], kind)
        assert result.token_ids == logits[-33:-1].argmax(1).tolist()
        assert result.text == their_decoding(folder_of(kind), result.token_ids)
        assert (result.finish_reason, result.prompt_tokens) == ("length", len(prompt))


def test_logits_scores_and_logprobs_are_transformers(llm, greedy):
    ids = IDS + greedy
    logits = their_logits(ids)
    scores = logits.log_softmax(1)[range(len(ids) - 1), ids[1:]]
    np.testing.assert_allclose(llm.logits(ids), logits, atol=1e-4, strict=True)
    np.testing.assert_allclose(llm.score(ids), scores, atol=1e-4, strict=True)
    assert llm.score([5]).shape == (0,)
    first = answer(llm, logprobs=3).logprobs[0]
    assert first.logprob == pytest.approx(scores[len(IDS) - 1].item(), abs=1e-4)
    assert [token for token, _ in first.top] == logits[len(IDS) - 1].topk(3).indices.tolist()


def test_lengths(llm):
    empty = answer(llm, max_new_tokens=0)
    assert (empty.token_ids, empty.text, empty.finish_reason) == ([], "", "length")
    assert len(answer(llm, max_new_tokens=None, stop_token_ids=[]).token_ids) == 128 - len(IDS)
    assert llm.generate([]) == []


def test_the_models_eos_stops_unless_other_tokens_are_given(greedy):
    llm = tw.LLM(variant(eos_token_id=[greedy[3], 10**6]), precision="fp32")
    assert (answer(llm).token_ids, answer(llm).finish_reason) == (greedy[:4], "stop")
    assert answer(llm, stop_token_ids=[greedy[5]]).token_ids == greedy[:6]
    assert answer(llm, stop_token_ids=[]).token_ids == greedy


def test_suppressed_tokens_are_never_generated_but_are_scored(llm, greedy):
    muted = tw.LLM(variant(suppress_tokens=greedy), precision="fp32")
    for options in ({}, {"temperature": 2.0, "seed": 0}, {"logit_bias": {greedy[0]: 100}}):
        assert not {*answer(muted, **options).token_ids} & {*greedy}
    np.testing.assert_array_equal(muted.score(IDS + greedy), llm.score(IDS + greedy))


def test_a_seed_fixes_a_sample_whatever_runs_beside_it(llm, greedy):
    options = {"temperature": 1.0, "stop_token_ids": []}
    alone = answer(llm, seed=-7, **options).token_ids
    assert llm.generate(["dog", PROMPT], seed=-7, **options)[1].token_ids == alone
    others = [answer(llm, seed=seed, **options).token_ids for seed in (7, None, None)]
    assert len({*map(tuple, [alone, greedy, *others])}) == 5


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}])
def test_the_narrowest_sampling_is_greedy(llm, greedy, narrow):
    assert answer(llm, temperature=5, stop_token_ids=[], **narrow).token_ids == greedy


@pytest.mark.parametrize(
    ("stop", "text", "tokens"),
    [
        (None, "One, two; three", 5),
        ("e, t", "On", 2),
        (["three", "wo;"], "One, t", 3),
        ("O", "", 1),
        ("three!", "One, two; three", 5),
        ("<turn>", "One, two; three", 4),
    ],
)
def test_stop_strings(stop, text, tokens):
    llm = tw.LLM(parrot(["One,", " two", "; three", "<turn>"], special=["<turn>"]))
    result, pieces = answer(llm, "x", stop=stop), list(llm.stream("x", stop=stop))
    assert (result.text, len(result.token_ids), result.finish_reason) == (text, tokens, "stop")
    assert "".join(piece.text for piece in pieces) == text
    assert result.token_ids[3:] == [TURN, EOS][: max(0, tokens - 3)]


def test_streamed_pieces_join_to_the_result(llm):
    for seed in range(20):
        options = {"temperature": 1.5, "seed": seed, "stop": ["e\ufffd", "ab"]}
        result, pieces = answer(llm, **options), list(llm.stream(PROMPT, **options))
        assert "".join(piece.text for piece in pieces) == result.text
        assert [token for piece in pieces for token in piece.token_ids] == result.token_ids
        reasons = [piece.finish_reason for piece in pieces]
        assert reasons == [None] * (len(pieces) - 1) + [result.finish_reason]


def test_a_lone_byte_token_gives_valid_utf8(llm):
    lead = byte_level_tokenizer().encode("漢").ids[0]
    pieces = llm.stream(PROMPT, logit_bias={lead: 100}, max_new_tokens=2)
    assert [piece.text for piece in pieces] == ["", "\ufffd\ufffd"]


def test_ids_need_no_tokenizer(greedy):
    llm = tw.LLM(variant(tokenizer=False), precision="fp32")
    assert (answer(llm, IDS).token_ids, answer(llm, IDS).text) == (greedy, None)
    for prompt, options in ((PROMPT, {}), (IDS, {"stop": "."})):
        with pytest.raises(ValueError, match=r"has no tokenizer\.json"):
            answer(llm, prompt, **options)


def test_logits_that_are_not_finite_fail_only_their_request():
    path = variant() / "model.safetensors"
    tensors = load_file(path)
    tensors["model.embed_tokens.weight"][9] = np.nan
    save_file(tensors, path)
    llm = tw.LLM(path.parent)
    with pytest.raises(RuntimeError, match="not finite"):
        answer(llm, [9])
    assert len(answer(llm, [8], max_new_tokens=2).token_ids) == 2


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("", {}, r"prompts\[1\]: the prompt is empty"),
        ([VOCABULARY], {}, "token ids of the vocabulary, 0 to 335, got 336"),
        ([1.5], {}, "got 1.5"),
        (7, {}, "a list of token ids"),
        ("\ud800", {}, "not valid Unicode"),
        ([5] * 97, {}, "97 tokens and 32 new ones are more than the length limit, 128"),
        ([5] * 129, {}, "129 tokens are more"),
        ([5], {"max_new_tokens": -1}, "max_new_tokens must be"),
        ([5], {"max_new_tokens": True}, "max_new_tokens must be"),
        ([5], {"temperature": float("nan")}, "temperature must be"),
        ([5], {"temperature": float("inf")}, "temperature must be"),
        ([5], {"top_k": 0}, "top_k must be"),
        ([5], {"top_p": 0}, "top_p must be"),
        ([5], {"seed": "1"}, "seed must be"),
        ([5], {"stop": [""]}, "stop must be"),
        ([5], {"stop_token_ids": [-1]}, "stop_token_ids must hold"),
        ([5], {"logit_bias": [1]}, "logit_bias must map"),
        ([5], {"logit_bias": {VOCABULARY: 1}}, "logit_bias must hold"),
    ],
)
def test_a_bad_request_is_refused_before_any_runs(llm, prompt, options, message):
    computed = llm.statistics()["computed_tokens"]
    with pytest.raises(ValueError, match=message):
        llm.generate([PROMPT, prompt], **options)
    assert llm.statistics()["computed_tokens"] == computed


@pytest.mark.parametrize(
    "option",
    [{"precision": "int4"}, {"batch_size": 0}, {"max_length": 2**16 + 1}, {"memory_limit": "lots"}],
)
def test_a_bad_setting_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        tw.LLM(folder_of(), **option)
