"""Bad input raises an error that names the operator and the argument."""

import numpy as np
import pytest

import tilewright as tw
from support.arrays import KINDS
from support.loss_calls import converted, draw

FAULTS = [
    (ValueError, "h", np.zeros(4, np.float32)),
    (ValueError, "h", np.zeros((), np.float32)),
    (ValueError, "table", np.zeros((5, 3), np.float32)),
    (ValueError, "table", np.zeros((0, 4), np.float32)),
    (ValueError, "positives", [0]),
    (ValueError, "positives", [0, 5]),
    (ValueError, "positives", [-1, 0]),
    (ValueError, "negatives", [0, 1]),
    (ValueError, "negatives", [[0, 1]]),
    (ValueError, "negatives", [[0, 1], [2, 5]]),
    (ValueError, "negatives", [[0, -1], [2, 3]]),
    (ValueError, "negatives", [[0, 2**32], [2, 3]]),
    (ValueError, "temperature", 0),
    (ValueError, "temperature", -1.0),
    (ValueError, "temperature", np.nan),
    (ValueError, "temperature", np.inf),
    (TypeError, "h", [[0.0] * 4] * 2),
    (TypeError, "h", np.zeros((2, 4), np.int32)),
    (TypeError, "table", None),
    (TypeError, "table", np.zeros((5, 4), np.uint16)),
    (TypeError, "positives", [0.0, 1.0]),
    (TypeError, "positives", None),
    (TypeError, "negatives", [[0, 1], [2]]),
    (TypeError, "temperature", "0.05"),
    (TypeError, "normalize", None),
]


@pytest.mark.parametrize("function", [tw.sampled_softmax_loss, tw.sampled_softmax_loss_backward])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("error", "name", "value"), FAULTS)
def test_is_refused(error, name, value, kind, function):
    call = converted(draw(positions=2, dim=4, negatives=2, items=5) | {name: value}, kind)
    with pytest.raises(error, match=rf"^sampled_softmax_loss: .*\b{name}\b"):
        function(**call)


def test_the_first_bad_id_of_a_large_batch_is_named():
    call = draw(positions=5000)
    call["negatives"][4000, 7] = call["negatives"][4999, 0] = 50
    with pytest.raises(ValueError, match=r"negatives\[4000, 7\] must be in \[0, 50\)"):
        tw.sampled_softmax_loss(**call)
