"""The language-model engine's Python side. Importing it needs no extra; making an `LLM` does.

checkpoint -> families -> loading                        a folder becomes a model
options, settings, tokenizer, template -> prompter       a call becomes a request
worker                                                   the engine's thread
tool_calls -> reply -> generation -> result              events become text
"""

from tilewright.llm.front import LLM
from tilewright.llm.options import Options
from tilewright.llm.result import Logprob, Result
from tilewright.llm.tool_calls import ToolCall

__all__ = ["LLM", "Logprob", "Options", "Result", "ToolCall"]
