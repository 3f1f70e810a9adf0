"""The operator's errors, for callers who know its arguments by a peer's names."""

import re
from collections.abc import Mapping
from typing import Any

from tilewright.hstu import hstu_attention


def attend(names: Mapping[str, str], /, *args: Any, **kwargs: Any) -> Any:
    """`hstu_attention`. An error also gives the caller's name for each of ours in `names`."""
    try:
        return hstu_attention(*args, **kwargs)
    except (TypeError, ValueError) as error:
        words = re.findall(r"\w+", str(error))
        notes = [f"{ours} is {theirs}" for ours, theirs in names.items() if ours in words]
        if notes:
            error.args = (f"{error} ({'; '.join(notes)})",)
        raise
