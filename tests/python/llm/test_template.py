"""Chat templates, against transformers' rendering."""

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from support.text_models import TEMPLATE, WEATHER
from tilewright.llm.template import ChatTemplate

CHAT = [
    {"role": "system", "content": "Be <brief> & kind"},
    {"role": "user", "content": "héllo"},
    {"role": "assistant", "content": "hi"},
    {"role": "user", "content": "bye"},
]
EVERY_FEATURE = """{{ bos_token }}{{ strftime_now('%%') }}{{ mood }}
{% for message in messages %}
    {% if message.role == 'system' %}
        {{ {'z': message.content, 'a': 'é'} | tojson }}
        {% continue %}
    {% elif message.content == 'bye' %}
        {% break %}
    {% endif %}
    {% generation %}
  {{ message.content }}
    {% endgeneration %}
{% endfor %}
{{ tools | tojson(indent=1) }} {{ documents is none }} {{ add_generation_prompt }}
"""


@pytest.fixture
def render(tmp_path):
    def render(source, messages=CHAT, tools=(), **variables):
        template = ChatTemplate(tmp_path, {"chat_template": source}, {"bos_token": "<s>"})
        return template.render(messages, tools, variables)

    return render


@pytest.mark.parametrize("tools", [None, [WEATHER]])
def test_the_text_is_transformers(render, tools):
    [theirs], _ = render_jinja_template(
        [CHAT],
        tools=tools,
        chat_template=EVERY_FEATURE,
        add_generation_prompt=True,
        bos_token="<s>",
        mood="calm",
    )
    assert "bye" not in theirs
    assert render(EVERY_FEATURE, tools=tools, mood="calm")[0] == theirs


def test_shared_prefixes_end_after_the_system_and_the_last_message(render):
    text, (system, last) = render(TEMPLATE)
    assert text[:system].endswith("kind<eos><turn>user\n")
    assert text[last:] == "<turn>assistant:\n"


def test_a_file_comes_before_the_config_and_tools_choose_among_names(render, tmp_path):
    named = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
    assert (render(named)[0], render(named, tools=[WEATHER])[0]) == ("plain", "tools")
    assert render({"default": "plain", "tool_use": "tools"}, tools=[WEATHER])[0] == "tools"
    (tmp_path / "chat_template.jinja").write_text("file", "utf-8-sig")
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates" / "tool_use.jinja").write_text("more tools")
    assert (render(named)[0], render(named, tools=[WEATHER])[0]) == ("file", "more tools")


def test_openais_forms_become_those_that_templates_expect(render):
    call = {"function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    messages = [
        {"role": "developer", "content": parts},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    assert render(TEMPLATE, messages)[0].startswith("<turn>system\na\nb<eos><turn>assistant\nOslo<")


def test_tools_that_the_template_ignores_are_warned_of(render):
    with pytest.warns(UserWarning, match="ignores tools"):
        render("{{ messages }}", tools=[WEATHER])


@pytest.mark.parametrize(
    ("source", "messages", "message"),
    [
        (TEMPLATE, [{"role": "villain", "content": ""}], "refused the messages: no villains"),
        ("{{ messages.pop() }}", CHAT, "unsafe"),
        ("{{ 1 + messages }}", CHAT, "refused the messages"),
        ("\n{% for %}", CHAT, "tokenizer_config.json: line 2"),
        (["plain"], CHAT, "tokenizer_config.json: each chat_template must have a name"),
        (None, CHAT, "has no chat template"),
        (TEMPLATE, [], "at least one"),
        (TEMPLATE, ["hello"], r"messages\[0\] must be an object with a role"),
        (TEMPLATE, [{"role": "user"}], "content must be text"),
        (TEMPLATE, [{"role": "user", "content": [{"type": "image_url"}]}], "only text"),
        (TEMPLATE, [{"role": "assistant", "tool_calls": [{}]}], "tool_calls need a function"),
    ],
)
def test_errors(render, source, messages, message):
    with pytest.raises(ValueError, match=message):
        render(source, messages)
