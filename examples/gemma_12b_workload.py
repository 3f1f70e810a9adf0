"""Writes Gemma 4 12B's shapes with random INT4 weights (7.1 GiB), and ten requests for them.

python examples/gemma_12b_workload.py FOLDER
tilewright generate FOLDER --requests FOLDER/requests.jsonl --precision a8 --max-length 2048 \\
    --memory-limit 10GiB
"""

import json
import sys
from pathlib import Path

import numpy as np

from tilewright.bench.llm.shapes import GEMMA_4_12B
from tilewright.bench.llm_models import write_random_int4

# The reference workload of Zhejiang University's HPC101 course.
PROMPTS = (250, 250, 500, 500, 1000, 1000, 1500, 1500, 2000, 2000)
ANSWERS = (48, 32, 16, 48, 32, 32, 48, 16, 32, 16)
BOS = 2


def main(folder: Path) -> None:
    write_random_int4(GEMMA_4_12B, folder, group_size=128)
    random = np.random.default_rng(0)
    with (folder / "requests.jsonl").open("w") as file:
        for prompt, answer in zip(PROMPTS, ANSWERS, strict=True):
            ids = [BOS, *random.integers(3, 250_000, prompt - 1).tolist()]
            request = {"input_ids": ids, "max_new_tokens": answer, "stop_token_ids": []}
            print(json.dumps(request), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
