"""A Hugging Face model folder, local or fetched by name."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from tilewright.llm.config import Config, read_json
from tilewright.llm.tensors import FLOATS, Stored, list_tensors

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
TEMPLATES = "additional_chat_templates"  # the one subfolder that transformers reads
HEAD = "lm_head"  # the one module whose name has no prefix
_PREFIXES = ("model.language_model.", "model.", "language_model.model.", "")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# A repository may also hold the same weights in other formats, several times their size.
SMALL_FILES = [
    *("config.json", "generation_config.json", "quantize_config.json", INDEX),
    *("tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json", "merges.txt"),
    *("special_tokens_map.json", "added_tokens.json", "*processor_config.json"),
    *("chat_template.jinja", "chat_template.json", f"{TEMPLATES}/*.jinja"),
]
SAME_MODEL = "config.json and the weights must come from the same model"
_QUIET_SECONDS = 2  # before a progress bar shows, so that a cached model starts without one
_NO_GGUF = "GGUF is not supported; use the model's safetensors release, float or INT4"


class Checkpoint:
    """`folder` holds the tokenizer and the other small files; `config` is its config.json.

    Weights are fetched and checked on first use, so that a config can be refused before that.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.name = os.fspath(source)
        path = Path(self.name).expanduser()
        if path.suffix.lower() == ".gguf" and not path.is_dir():
            raise ValueError(f"{self.name}: {_NO_GGUF}")
        if path.is_file():
            raise ValueError(f"{self.name} is a file; name the folder that holds config.json")
        self._is_remote = not path.is_dir()
        if not self.name or (self._is_remote and not _HUB_NAME.fullmatch(self.name)):
            raise ValueError(f"{self.name!r} is neither a folder nor a hub name (owner/model)")
        self.folder = self._fetch([*SMALL_FILES, "LICENSE*"]) if self._is_remote else path
        if not (self.folder / "config.json").is_file():
            raise self._lacks("config.json")
        self.config = read_json(self.folder / "config.json")

    @property
    def settings(self) -> Config:
        return Config(self.config, f"{self.folder / 'config.json'}: ")

    @cached_property
    def tensors(self) -> dict[str, Stored]:
        """All that the files hold, by full name."""
        files = self._weight_files()
        if self._is_remote:
            self._fetch(files)
        tensors: dict[str, Stored] = {}
        for file in files:
            if not (self.folder / file).is_file():
                if file == WEIGHTS:
                    raise self._lacks(WEIGHTS)
                raise ValueError(f"{self.name} lacks {file}, which {INDEX} lists; download it")
            tensors |= list_tensors(self.folder / file)
        return tensors

    @cached_property
    def prefix(self) -> str:
        found = (x for x in _PREFIXES if f"{x}embed_tokens.weight" in self.tensors)
        return next(found, "model.")

    def full_name(self, name: str) -> str:
        return name if name.startswith(HEAD) else self.prefix + name

    def has(self, name: str) -> bool:
        return self.full_name(name) in self.tensors

    def find(self, name: str, shape: tuple[int, ...], types: Collection[str] = FLOATS) -> Stored:
        """The tensor of the language model with this name, which omits the prefix."""
        stored = self.tensors.get(self.full_name(name))
        if stored is None:
            raise ValueError(f"{self.name} lacks the tensor {self.full_name(name)}; {SAME_MODEL}")
        if stored.dtype not in types:
            raise ValueError(
                f"{stored.path}: {stored.name} must be of type {' or '.join(types)}, "
                f"got {stored.dtype}; use a float or INT4 release of the model"
            )
        if stored.shape != shape:
            raise ValueError(
                f"{stored.path}: {stored.name} must have shape {list(shape)}, "
                f"got {list(stored.shape)}; {SAME_MODEL}"
            )
        return stored

    def _weight_files(self) -> list[str]:
        index = self.folder / INDEX
        if (self.folder / WEIGHTS).is_file() or not index.is_file():
            return [WEIGHTS]
        files = Config(read_json(index), f"{index}: ").section("weight_map").values.values()
        if not files or not all(isinstance(x, str) and Path(x).name == x for x in files):
            raise ValueError(f"{index}: weight_map must map tensors to files in the same folder")
        return sorted(set(files))

    def _lacks(self, file: str) -> ValueError:
        suffixes = {path.suffix.lower() for path in self.folder.glob("*")}
        if ".gguf" in suffixes or (self._is_remote and "gguf" in self.name.lower()):
            advice = _NO_GGUF
        elif file != WEIGHTS:
            advice = "name a Hugging Face model's own folder"
        elif suffixes & {".bin", ".pt", ".pth"} or self._is_remote:
            advice = (
                "pickled weights (.bin, .pt) are not read; "
                "load the model in transformers and call save_pretrained"
            )
        else:
            advice = f"download it, or the shards and their {INDEX}"
        return ValueError(f"{self.name} has no {file}: {advice}")

    def _fetch(self, patterns: list[str]) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
        from huggingface_hub.utils.tqdm import tqdm

        class LateBar(tqdm):
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(*args, **options | {"delay": _QUIET_SECONDS})  # type: ignore[no-untyped-call]

        try:
            return Path(snapshot_download(self.name, allow_patterns=patterns, tqdm_class=LateBar))
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            raise ValueError(
                f"{self.name} is no folder, and could not be fetched from the Hugging Face hub; "
                "check the name, the network and, for a gated model, `hf auth login` "
                f"({_first_line(error)})"
            ) from None
        except ValueError:
            raise
        except Exception as error:  # those of the hub's HTTP and Xet clients have no other base
            raise OSError(
                f"the download of {self.name} failed ({_first_line(error)}); "
                "check the network and the free disk space, and try again"
            ) from None


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
