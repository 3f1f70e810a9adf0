"""Running the native programs, alone or under Open MPI's mpirun, on however few cores."""

import os
import subprocess
from types import SimpleNamespace

from tilewright import _programs

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    # Ranks that outnumber the cores must not spin while they wait.
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMP_WAIT_POLICY": "passive",
    # Shared memory only: probing for networks is most of a short run's time.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    # After a non-zero status, mpirun would wait a second or two for ranks that have already gone.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
MPIRUN = ["mpirun", "--quiet", "--oversubscribe", "--bind-to", "none", "-n"]


def launch(name, *args, ranks=None, cwd=None, env=None, timeout=900):
    """Runs a program, without mpirun if `ranks` is None. In `env`, None unsets a variable."""
    command = [_programs.path(name), *args]
    if ranks is not None:
        command = [*MPIRUN, ranks, *command]
    variables = os.environ | ENVIRONMENT | (env or {})
    with subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env={key: str(value) for key, value in variables.items() if value is not None},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        finally:
            process.terminate()  # unlike a kill, this lets mpirun end its ranks
    return SimpleNamespace(status=process.returncode, out=out, err=err)
