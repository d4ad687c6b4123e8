"""A conversation with every part that a chat template can drop."""


def call(name, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
QUESTION = {"role": "user", "content": [{"type": "text", "text": "Is it cold?"}]}
CALLING = {
    "role": "assistant",
    "content": None,
    "reasoning_content": "Two cities.",
    "tool_calls": [call("weather", city="Oslo"), call("weather", city="Zürich")],
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    QUESTION,
    CALLING,
    {"role": "tool", "content": "Snow"},
    {"role": "tool", "content": {"degrees": 3}},
    {"role": "assistant", "content": "Yes."},
]
# What ChatML makes of `CALLING`.
REPLY = (
    "<think>\nTwo cities.\n</think>\n\n"
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>\n'
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich"}}\n</tool_call><|im_end|>'
)
