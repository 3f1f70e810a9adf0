"""Text to token ids and back, with a model's tokenizer.json."""

import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from tilewright.llm.settings import read_optional

_UNFINISHED = "\ufffd"  # what decoding makes of bytes that are not UTF-8
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level vocabularies spell a printable byte as itself, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + i): byte for i, byte in enumerate(sorted({*range(0x100)} - {*_PRINTABLE}))
}
# Ordinary text has about 4 characters a token, so one that fits is seldom tokenised twice.
_CHARACTERS_PER_TOKEN = 8
# Cutting a text can turn its last token into one for each byte: this is the longest's length.
_CUT_TOKENS = 256


class Tokenizer:
    """`needs_bos` is for models that fail without a BOS, whatever their files say."""

    def __init__(self, folder: Path, *, bos: int | None, needs_bos: bool) -> None:
        path = folder / "tokenizer.json"
        try:
            self._backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"{path} is not a valid tokenizer: {error}") from None
        self._backend.no_padding()
        self._backend.no_truncation()
        added = self._backend.get_added_tokens_decoder()
        self.special_ids = {token.content: id_ for id_, token in added.items() if token.special}
        self.config = read_optional(folder / "tokenizer_config.json")
        # Such as {"bos_token": "<s>"}.
        self.named_tokens = _named_tokens(read_optional(folder / "special_tokens_map.json"))
        self.named_tokens |= _named_tokens(self.config)

        self.eos = self._named_id("eos_token", None)
        bos = self._named_id("bos_token", bos)
        adds_bos = self.config.get("add_bos_token") or self._backend.encode("").ids[:1] == [bos]
        self._text_bos = bos if needs_bos or adds_bos else None
        self._chat_bos = bos if needs_bos else None
        self._anchor_length = len(self._backend.decode([0], skip_special_tokens=False))

    def encode(self, text: str, *, special: bool = True, limit: int | None = None) -> list[int]:
        """With `special`, the ids start with exactly one BOS if the model wants one.

        A text of far more than `limit` tokens is refused before all of it is tokenised.
        """
        ids: list[int] = self._encoding(text, special, limit).ids
        return _with_one(self._text_bos, ids) if special else ids

    def encode_chat(self, text: str, ends: list[int], limit: int) -> tuple[list[int], list[int]]:
        """The ids of a template's text, and how many lie before each of the positions `ends`."""
        encoding = self._encoding(text, False, limit)
        ids = _with_one(self._chat_bos, encoding.ids)
        token_ends = [end for _, end in encoding.offsets]
        return ids, [bisect_right(token_ends, end) + len(ids) - len(token_ends) for end in ends]

    def decode(self, ids: Sequence[int], *, continues: bool = False) -> str:
        """Special tokens are spelled out.

        Some decoders drop a space at the start of a text. If the ids continue one, any token put
        before them prevents that.
        """
        text: str = self._backend.decode([0, *ids] if continues else ids, skip_special_tokens=False)
        return text[self._anchor_length :] if continues else text

    def spelling(self, token: int) -> str | None:
        """A token's entry in the vocabulary. Models often have spare ids with none."""
        spelling: str | None = self._backend.id_to_token(token)
        return spelling

    def token_bytes(self, token: int) -> bytes:
        """What a token stands for, which may be part of a character."""
        text, spelling = self.decode([token], continues=True), self.spelling(token) or ""
        if _UNFINISHED in text:
            if byte := _BYTE_TOKEN.fullmatch(spelling):
                return bytes.fromhex(byte[1])
            if all(character in _BYTE_OF for character in spelling):
                return bytes(_BYTE_OF[character] for character in spelling)
        return text.encode()

    def _named_id(self, name: str, default: int | None) -> int | None:
        id_ = name in self.named_tokens and self._backend.token_to_id(self.named_tokens[name])
        return id_ if type(id_) is int else default

    def _encoding(self, text: str, special: bool, limit: int | None) -> tokenizers.Encoding:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"the text is not valid Unicode at character {error.start}") from None
        if limit is not None:
            length = _CHARACTERS_PER_TOKEN * (limit + _CUT_TOKENS)
            while length < len(text):
                if len(self._backend.encode(text[:length])) > limit + _CUT_TOKENS:
                    raise ValueError(f"the prompt is longer than the length limit, {limit} tokens")
                length *= 2
        return self._backend.encode(text, add_special_tokens=special)


class Detokenizer:
    """Decodes a token at a time. The pieces, then `pending`, join to the decoding of all at once.

    A byte token is never final: decoders replace a whole run of them if any is not UTF-8. The
    library's DecodeStream fails on that, and cannot show some special tokens and hide the others.
    """

    def __init__(self, tokenizer: Tokenizer, hidden: Collection[int], *, continues: bool) -> None:
        self._tokenizer, self._hidden, self._continues = tokenizer, hidden, continues
        self._held: list[int] = []
        self.pending = ""  # the text of the held tokens, if no more come

    def push(self, token: int) -> str:
        """The text that this token makes final."""
        spelling = self._tokenizer.spelling(token)
        if spelling is None or token in self._hidden:
            return ""
        self._held.append(token)
        self.pending = self._tokenizer.decode(self._held, continues=self._continues)
        if self.pending.endswith(_UNFINISHED) or _BYTE_TOKEN.fullmatch(spelling):
            return ""
        text, self.pending, self._held, self._continues = self.pending, "", [], True
        return text


def _named_tokens(config: dict[str, Any]) -> dict[str, str]:
    entries = {key: value for key, value in config.items() if key.endswith("_token")}
    texts = {k: v.get("content") if isinstance(v, dict) else v for k, v in entries.items()}
    return {key: text for key, text in texts.items() if isinstance(text, str)}


def _with_one(bos: int | None, ids: list[int]) -> list[int]:
    if bos is None:
        return ids
    start = next((i for i, token in enumerate(ids) if token != bos), len(ids))
    return [bos, *ids[start:]]
