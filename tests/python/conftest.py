import io
import sys
from types import SimpleNamespace

import pytest

from tilewright.cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `tilewright ...` in this process."""

    def run(*args, typed=""):
        monkeypatch.setattr(sys, "argv", ["tilewright", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_.value.code, out=out, err=err)

    return run
