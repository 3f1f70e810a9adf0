from types import SimpleNamespace

import pytest

from support.bbh_runs import bbh, write_case


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The small case run straight to its end, on one rank with two threads. Do not change it."""
    root = tmp_path_factory.mktemp("bbh")
    case = write_case(root / "small.toml")
    result = bbh("run", case, "-o", root / "run", env={"OMP_NUM_THREADS": 2})
    return SimpleNamespace(case=case, folder=root / "run", out=result.out)
