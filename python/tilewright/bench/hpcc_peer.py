"""netlib's HPL, as Debian's `hpcc` holds it, on a 1 x Q grid."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

_BLOCKS = (128, 192, 256, 384)
_TINY = 200  # an N at which hpcc's other benchmarks take next to no time
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Setting:
    block: int
    depth: int = 1


@dataclass(frozen=True)
class Hpl:
    launcher: Sequence[str]
    """The command before the program's name. It starts `ranks` ranks."""
    ranks: int
    environment: Mapping[str, str]

    @staticmethod
    def installed() -> bool:
        return shutil.which("hpcc") is not None

    def best_setting(self, n: int) -> Setting:
        """The fastest NB with look-ahead, and then that NB with or without it."""
        times = {Setting(block): self.seconds(n, Setting(block)) for block in _BLOCKS}
        plain = Setting(min(times, key=times.__getitem__).block, depth=0)
        times[plain] = self.seconds(n, plain)
        return min(times, key=times.__getitem__)

    def seconds(self, n: int, setting: Setting) -> float:
        """HPL's own time for one run, which must pass.

        hpcc sizes its other benchmarks from the input as it starts, runs them, and then has HPL
        read the input again. So it starts on a tiny N, and the real one is put in meanwhile.
        """
        with TemporaryDirectory() as folder:
            given, output = Path(folder, "hpccinf.txt"), Path(folder, "hpccoutf.txt")
            given.write_text(self._input(_TINY, setting))
            output.touch()
            command = [*self.launcher, "hpcc"]
            with subprocess.Popen(command, cwd=folder, env=os.environ | self.environment) as hpcc:
                while hpcc.poll() is None and "Begin of" not in output.read_text():
                    time.sleep(_POLL_SECONDS)
                given.write_text(self._input(n, setting))
            summary = dict(re.findall(r"(?m)^(\w+)=(.*)$", output.read_text()))
        if (summary.get("Success"), summary.get("HPL_N")) != ("1", str(n)):
            raise RuntimeError(f"hpcc gave no passing HPL result for N = {n}")
        return float(summary["HPL_time"])

    def _input(self, n: int, setting: Setting) -> str:
        head = ["title", "title", "HPL.out", 8, 1, n, 1, setting.block, 0, 1, 1, self.ranks, 16.0]
        # Each after its count: PFACT right, NBMIN 4, NDIV 2, RFACT Crout, 1ringM, and the depth.
        lists = [1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, setting.depth]
        swaps_and_forms = [2, 64, 0, 0, 1, 8]
        no_ptrans = ["#", 0, 0, 0, 0]
        return "".join(f"{line}\n" for line in (*head, *lists, *swaps_and_forms, *no_ptrans))
