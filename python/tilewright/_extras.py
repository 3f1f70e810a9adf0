"""Optional dependencies: a missing one is reported with the extra that installs it."""

from importlib.util import find_spec

_LLM = ("safetensors", "tokenizers", "jinja2", "huggingface_hub")
_MODULES = {
    "torch": ("torch",),
    "recommender": ("torch", "pandas", "safetensors"),
    "transformers": ("torch", "transformers"),
    "llm": _LLM,
    "serve": (*_LLM, "fastapi", "pydantic", "uvicorn"),
    "plot": ("matplotlib",),
}


class MissingExtraError(ImportError):
    """A feature was used whose packages are not installed."""


def installed(extra: str) -> bool:
    return all(find_spec(module) for module in _MODULES[extra])


def require(extra: str, feature: str) -> None:
    if not installed(extra):
        missing = ", ".join(module for module in _MODULES[extra] if not find_spec(module))
        raise MissingExtraError(f"{feature} needs {missing}: pip install 'tilewright[{extra}]'")
