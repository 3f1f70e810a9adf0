"""The server behind `tilewright serve`, with OpenAI's API.

server -> gate -> app -> reader -> protocol, completions, chat -> answers -> tw.LLM
"""

# Sixteen default batches: the last of more would outwait most clients' patience.
MAX_WAITING = 128
# Holds the longest contexts, 262144 tokens, several times over, as text or as ids.
MAX_BODY_MIB = 8
# Parsing takes about 20 times a body's size, which must fit in a memory limit's margin.
MAX_BODY_MIB_IF_LIMITED = 1
# For the same reason, all bodies in progress may then be only this much more than the largest.
OTHER_BODIES_MIB_IF_LIMITED = 1
