"""Control of what the Python front does not expose: the level, the threads and the process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

from tilewright import _core
from tilewright._arrays import Front

_FACTS = _core.describe()
# The levels that this CPU runs, up to the cap of TILEWRIGHT_ISA.
LEVELS = _FACTS["supported_isas"][: _FACTS["supported_isas"].index(_FACTS["isa"]) + 1]


def core_options(**forced):
    """A context in which every kernel gets these private options: `max_isa` or `threads`."""
    call = Front.call

    def call_with_options(front, kernel, *args, **keywords):
        return call(
            front, lambda exported, given: kernel(exported, given | forced), *args, **keywords
        )

    return mock.patch.object(Front, "call", call_with_options)


def run_python(source, **environment):
    """Runs `source` in a new interpreter, which must succeed, and returns what it printed."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | environment
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
