"""SmolLM2's text, against transformers'."""

import pytest
import torch
import transformers

import tilewright as tw
from tilewright.llm.checkpoint import Checkpoint

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 24


def test_greedy_text_in_fp32_is_transformers():
    try:
        checkpoint = Checkpoint(NAME)
        assert checkpoint.tensors
    except (ValueError, OSError) as error:
        pytest.skip(f"{NAME} cannot be downloaded: {error}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        checkpoint.folder, dtype=torch.float32
    )
    prompt, messages = "Le café ☕ in 1889 was", [{"role": "user", "content": "Name a blue thing."}]
    with tw.LLM(NAME, precision="fp32") as llm:
        [continued] = llm.generate([prompt], max_new_tokens=NEW_TOKENS)
        answered = llm.chat(messages, max_new_tokens=NEW_TOKENS)
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)
    for result, ids in ((continued, tokenizer.encode(prompt)), (answered, chat["input_ids"])):
        theirs = model.generate(torch.tensor([ids]), max_new_tokens=NEW_TOKENS, do_sample=False)
        new = theirs[0, len(ids) :].tolist()
        assert (result.prompt_tokens, result.token_ids) == (len(ids), new)
        assert result.text == tokenizer.decode(new, skip_special_tokens=True)
