from support.llm_fixtures import llama, tiny  # noqa: F401 (fixtures)
