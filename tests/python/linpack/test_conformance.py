"""Against what HPL itself printed. The matrix and x are compared in tests/programs."""

import re

import pytest

from support.linpack import linpack, parameters
from support.vectors import FOLDER


def files(pattern):
    found = [pytest.param(path, id=path.name) for path in sorted((FOLDER / "hpl").glob(pattern))]
    reason = f"no vectors in {FOLDER / 'hpl'}; set TILEWRIGHT_VECTORS"
    return found or [pytest.param(None, id="absent", marks=pytest.mark.skip(reason=reason))]


def input_of(expected):
    return expected.with_name(expected.name.split(".")[0] + ".dat").read_bytes()


def comparable(output):
    """From the banner to the summary, without times, rates and the residual's digits."""
    text = output[output.index("\nAn explanation") :].split("\nSummary")[0]
    text = re.sub(r"(?m)^(W[RC].{36}) [ \d]{15}\.\d\d {13}\d\.\d{4}e[+-]\d\d$", r"\1", text)
    text = re.sub(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}", "DATE", text)
    return re.sub(r"=   \d\.\d{8}e-0[123] ", "= RESIDUAL ", text)


@pytest.mark.parametrize("expected", files("*.echo.txt"))
def test_public_files_are_read_as_hpl_reads_them(tmp_path, expected):
    done = linpack(tmp_path, input_of(expected), "--dry-run")
    assert (done.status, parameters(done.out)) == (0, expected.read_text())


@pytest.mark.parametrize("expected", files("*.out.txt"))
def test_whole_outputs_are_hpls(tmp_path, expected):
    ranks = int(re.search(r"\.np(\d+)\.", expected.name)[1])
    done = linpack(tmp_path, input_of(expected), ranks=ranks)
    assert comparable(done.out) == comparable(expected.read_text())
    assert done.status == ("FAILED" in expected.read_text())
