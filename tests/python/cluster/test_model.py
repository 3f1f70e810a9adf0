"""The model of Linpack's time, against closed forms. `check-model` compares it with real runs."""

import json

import pytest

from tilewright.cluster.model import Hardware, flops, predict

HARDWARE = Hardware(gflops=100, latency_us=10, gbit_per_s=8)  # a byte in a nanosecond


@pytest.mark.parametrize(("n", "nb"), [(1000, 1), (4000, 128), (100, 256)])
def test_one_rank_does_the_flops_and_sends_nothing(n, nb):
    time = predict(n, nb, (1, 1), HARDWARE)
    assert (time.bandwidth, time.latency) == (0, 0)
    assert time.total == pytest.approx(2 / 3 * n**3 / 100e9, rel=1e-2)


@pytest.mark.parametrize(("p", "q"), [(1, 4), (4, 1), (4, 8)])
def test_a_large_matrix_reaches_the_leading_terms(p, q):
    n, nb = 10**6, 100
    time = predict(n, nb, (p, q), HARDWARE)
    panels, swaps = (q > 1) * n**2 / (2 * p), (p - 1) / p * n**2 / q
    assert time.compute == pytest.approx(flops(n) / (p * q * 100e9), rel=1e-2)
    assert time.bandwidth == pytest.approx(8e-9 * (panels + swaps), rel=1e-2)
    assert time.latency == pytest.approx(10e-6 * (2 * n if p == 4 else n / nb), rel=5e-2)


def test_projections_are_labelled(command):
    args = ["--n", 50000, "--gflops", 100, "--latency-us", 10, "--gbit", 8, "--grid", "1X1, 2 x 4"]
    assert "not measured" in command("cluster", "model", *args).out.splitlines()[0]
    result = json.loads(command("cluster", "model", *args, "--json").out)
    one, eight = result["projections"]
    assert result["measured"] is False
    assert eight["seconds"] == predict(50000, 256, (2, 4), HARDWARE).total
    assert eight["efficiency"] == pytest.approx(one["seconds"] / eight["seconds"] / 8, rel=1e-3)
