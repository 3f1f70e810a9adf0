"""HSTU attention over three users' histories, checked against its formula. Needs only NumPy."""

import numpy as np

import tilewright as tw

LENGTHS = [200, 35, 1000]
HEADS, DIM, MAX_SEQ_LEN = 4, 64, 1024

# Histories lie end to end with no padding: user b has rows offsets[b] to offsets[b + 1].
offsets = np.cumsum([0, *LENGTHS])
q, k, v = np.random.default_rng(0).standard_normal((3, offsets[-1], HEADS, DIM), np.float32)

# With torch tensors, the same call returns a tensor and has a backward.
out = tw.hstu_attention(q, k, v, offsets, max_seq_len=MAX_SEQ_LEN, alpha=DIM**-0.5)
print(f"out: {out.shape} {out.dtype}")

# The first user's first head, the slow way: SiLU in place of softmax, under a causal mask.
rows = slice(offsets[0], offsets[1])
z = q[rows, 0] @ k[rows, 0].T * DIM**-0.5
expected = np.tril(z / (1 + np.exp(-z))) @ v[rows, 0] / MAX_SEQ_LEN
np.testing.assert_allclose(out[rows, 0], expected, atol=1e-6)
print(f"largest difference from the formula: {np.abs(out[rows, 0] - expected).max():.1e}")
