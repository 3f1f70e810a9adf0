"""Tiny models, each made and saved once. Tests that would change one work on a copy."""

from functools import cache
from types import SimpleNamespace

import pytest

from support import llm_folders


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """From a name in llm_folders.MODELS to transformers' `model` and its `folder`."""

    @cache
    def make(name):
        model, folder = llm_folders.make(name), tmp_path_factory.mktemp(name)
        model.save_pretrained(folder)
        is_mixture = any(".experts." in key for key in model.state_dict())
        return SimpleNamespace(model=model, folder=folder, is_mixture=is_mixture)

    return make


@pytest.fixture(scope="session")
def llama(tiny):
    return tiny("llama").folder
