"""HPL.dat as people save it, and the mistakes that HPL reads as something else."""

import pytest

from support.linpack import dat, linpack, parameters, results

ECHO = """\
N      :      10       30 
NB     :       4 
PMAP   : Row-major process mapping
P      :       1 
Q      :       1 
PFACT  :   Right 
NBMIN  :       4 
NDIV   :       2 
RFACT  :   Crout 
BCAST  :  1ringM 
DEPTH  :       1 
SWAP   : Mix (threshold = 64)
L1     : transposed form
U      : transposed form
EQUIL  : yes
ALIGN  : 8 double precision words
"""  # noqa: W291

SAME = {
    "clean": dat(),
    "crlf": dat().replace("\n", "\r\n"),
    "cr": dat().replace("\n", "\r"),
    "tabs": dat().replace(" ", "\t"),
    "double spaces": dat().replace(" ", "  "),
    "no-break spaces": dat().replace(" ", "\N{NO-BREAK SPACE}"),
    "leading blanks": dat().replace("\n", "\n   "),
    "bom": "\N{BYTE ORDER MARK}" + dat(),
    "no last newline": dat().rstrip(),
    "no comments": dat().replace(" what it means", ""),
    "touching comments": dat().replace(" what", "#what"),
    "blank titles": dat().replace("A title", "").replace("and another", ""),
    "numbers as titles": dat().replace("A title", "2026").replace("and another", "4 nodes"),
    "no output name": dat({3: ""}),
    "a number as output name": dat({3: "7"}),
    "lines after 31": dat() + "##### PTRANS\n0\n1200 10000\n",
    "other spellings": dat({6: "1e1, +30", 8: "4.0", 13: "16"}),
}
MOVED = {
    "blank first line": "\n" + dat(),
    "another title": "Our cluster\n" + dat(),
    "one title": dat().replace("A title\n", ""),
    "double spaced": dat().replace("\n", "\n\n"),
}


@pytest.mark.parametrize("form", SAME | MOVED)
def test_a_file_in_another_form_gives_the_same_runs(tmp_path, form):
    done = linpack(tmp_path, (SAME | MOVED)[form], "--dry-run")
    assert parameters(done.out) == ECHO
    assert "HPL itself needs them on lines 4-31" in done.err if form in MOVED else not done.err


REFUSED = [
    (dat({6: "10,000 30"}), 'line 6: N must be a plain number, not "10,000"'),
    (dat({6: "10.000 30"}), 'line 6: N must be a whole number with no separator, not "10.000"'),
    (dat({6: "10 000"}), 'line 6: "10 000" may be one number or two'),
    (dat({6: "10k 30"}), 'line 6: N must be a plain number, not "10k"'),
    (dat({6: "1.5 30"}), "line 6: N must be a whole number"),
    (dat({6: "-1 30"}), "line 6: N must be at least 0"),
    (dat({6: "1e30 30"}), "line 6: N must be at most"),
    (dat({5: "3"}), "line 6: the count asks for 3 values of N, but there are only 2"),
    (dat({5: "21"}), "line 5: the count of N must be at most 20"),
    (dat({7: "0"}), "line 7: the count of NB must be at least 1"),
    (dat({8: "0"}), "line 8: NB must be at least 1"),
    (dat({9: ""}), "line 9: is blank, but should hold PMAP"),
    (dat({12: "0"}), "line 12: Q must be at least 1"),
    (dat({13: "16,0"}), "line 13: the threshold must be a plain number"),
    (dat({13: "nan"}), "line 13: should start with the threshold"),
    (dat({17: "0"}), "line 17: NBMIN must be at least 1"),
    (dat({19: "1"}), "line 19: NDIV must be at least 2"),
    (dat({25: "-1"}), "line 25: DEPTH must be at least 0"),
    ("\n" + dat({8: "0"}), "line 9: NB must be at least 1"),
    ("\n" + dat({8: "x"}), "line 1 is blank, which may have moved it"),
    ("".join(dat().splitlines(True)[:20]), "ends after 20 lines, but line 21 should hold RFACT"),
    ("", "ends after 0 lines"),
    (dat().encode("utf-16"), "is UTF-16"),
    (dat() + "x" * 2**20, "is over 1048576 bytes long"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    done = linpack(tmp_path, text)
    assert (done.status, done.out) == (2, "")
    assert done.err.splitlines()[-1].startswith("tilewright linpack: HPL.dat")
    assert message in done.err


def test_1e4_is_ten_thousand(tmp_path):
    runs = results(tmp_path, dat({6: "1e4 2.5E+3"}), "--dry-run")["runs"]
    assert [run["n"] for run in runs] == [10_000, 2500]


def test_values_out_of_range_fall_back_as_in_hpl_with_a_warning(tmp_path):
    changes = {
        6: "10 30 50",
        9: "2",
        15: "7",
        23: "6",
        26: "3",
        27: "-1",
        28: "5",
        30: "2",
        31: "0",
    }
    done = linpack(tmp_path, dat(changes), "--dry-run")
    expected = ECHO.replace("Mix (threshold = 64)", "Spread-roll (long)").replace(": 8 d", ": 4 d")
    assert parameters(done.out) == expected
    warned = [line.split(": ")[2] for line in done.err.splitlines()]
    assert warned == [f"HPL.dat, line {number}" for number in changes]


def test_twenty_values_continue_on_further_lines(tmp_path):
    sizes = " ".join(map(str, range(1, 21)))
    lines = parameters(linpack(tmp_path, dat({5: "20", 6: sizes}), "--dry-run").out).splitlines()
    assert lines[1] == " " * 8 + "".join(f"{n:8} " for n in range(9, 17))
    assert lines[2] == " " * 8 + "".join(f"{n:8} " for n in range(17, 21))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["absent.dat"], "absent.dat: No such file"),
        (["--block", "8", "16", "absent.dat"], "absent.dat: No such file"),
        (["--size", *range(21)], "at most 20 values"),
        (["."], "Is a directory"),
        (["--gemm", "mkl"], "must be native, emulated or blas"),
        (["--mixed", "--gemm", "emulated"], "no FP64 product to replace"),
        (["--grid", "4"], "--grid takes PxQ"),
        (["--size", "10,000"], "--size takes whole numbers"),
        (["--size", "10", "000"], "no space inside"),
        (["--init", "--ranks", "4", "--grid", "4x4"], "--ranks is 4, but --grid needs 16"),
        (["--init", "--size", "9000000"], "GiB a rank, but --memory leaves each"),
        (["--init", "--memory", "80"], "as in 0.8 or 80%"),
        (["--memory", "0.5"], "requires --init"),
        (["--fast"], "see --help"),
    ],
)
def test_a_bad_command_line_is_refused(tmp_path, args, message):
    done = linpack(tmp_path, None, *args)
    assert done.status == 2
    assert message in done.err
