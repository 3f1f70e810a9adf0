"""The language-model engine, beside llama.cpp."""
