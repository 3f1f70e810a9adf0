"""Batch jobs: handed to `sbatch` as the ordinary user, and followed to their end."""

import codecs
import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tilewright.cluster import health
from tilewright.cluster.nodes import SHARED, Cluster, ClusterError, Machine

MAX_SCRIPT_BYTES = 4 << 20  # Slurm's own limit
MAX_COPY_BYTES = 256 << 20  # a copied file passes through memory
_POLL_SECONDS = 1.0  # each look takes some 20 ms from the cores that the job runs on
_HEALTH_SECONDS = 30  # between looks for a fault, which Slurm would take minutes to notice
_ACTIVE = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "SUSPENDED", "REQUEUED")
_HOPELESS = re.compile(r"Partition\w*Limit|PartitionConfig|BadConstraints|DependencyNever")
# In a file's name, scontrol leaves some of sbatch's patterns as they are, and all with a width.
_PATTERN = re.compile(r"%(\d*)([%AaJjNnst])")


@dataclass(frozen=True)
class Job:
    number: int
    submitted: float  # a file that is older holds the output of an earlier job

    def __str__(self) -> str:
        return str(self.number)


@dataclass(frozen=True)
class Outcome:
    job: int
    state: str  # Slurm's, such as COMPLETED, FAILED or TIMEOUT
    status: int  # the script's exit status; 1 if it failed without one
    files: tuple[str, ...]  # of its output
    unwritten: tuple[str, ...] = ()  # those that it should have had

    def __str__(self) -> str:
        status = f" with status {self.status}" if self.state == "FAILED" else ""
        text = f"Job {self.job} ended as {self.state}{status}."
        if self.files:
            text += f" Output: {', '.join(self.files)}"
        if self.unwritten and self.state == "FAILED":
            text += f"\nThere is no output in {self.unwritten[0]}: does its folder exist?"
        return text


def read_script(cluster: Cluster, path: Path) -> bytes:
    """From the host or the shared directory, less the marks of Windows, which sbatch refuses."""
    if path.is_relative_to(SHARED) and not path.exists():
        script = cluster.machine().read("head", "--bytes", MAX_SCRIPT_BYTES + 1, path, root=False)
    else:
        with path.open("rb") as file:
            script = file.read(MAX_SCRIPT_BYTES + 1)
    if len(script) > MAX_SCRIPT_BYTES:
        raise ValueError(
            f"{path} is above Slurm's limit for a script, {MAX_SCRIPT_BYTES >> 20} MiB"
        )
    if b"\0" in script:
        raise ValueError(f"{path} is a program or UTF-16 text; a job script must be UTF-8 text")
    script = b"\n".join(script.removeprefix(codecs.BOM_UTF8).lstrip().splitlines())
    if not script.startswith(b"#!"):
        raise ValueError(f"{path} must start with a line that names its shell, such as #!/bin/bash")
    return script + b"\n"


def copy_in(cluster: Cluster, paths: Sequence[Path], *, force: bool) -> None:
    """Copies files of the host into the shared directory, as the user's."""
    head, contents = cluster.machine(), {}
    for path in paths:
        if path.stat().st_size > MAX_COPY_BYTES:
            raise ValueError(
                f"--copy takes {MAX_COPY_BYTES >> 20} MiB; use `up --mount` for {path}"
            )
        target, content = f"{SHARED}/{path.name}", path.read_bytes()
        if target in contents:
            raise ValueError(f"--copy names two files called {path.name}")
        if not force and _read_from(head, target) not in (None, b"", content):
            raise ValueError(f"{target} exists, with other contents; pass --force to replace it")
        contents[target] = content, "755" if path.stat().st_mode & 0o100 else "644"
    for target, (content, mode) in contents.items():
        head.read(
            "sh",
            "-c",
            'cat >"$1" && chmod "$2" "$1"',
            "sh",
            target,
            mode,
            stdin=content,
            root=False,
        )


def submit(cluster: Cluster, name: str, script: bytes, arguments: Sequence[str] = ()) -> Job:
    """Queues a script, to run in the shared directory."""
    head, folder = cluster.machine(), f"/tmp/submit-{secrets.token_hex(8)}"
    head.write(f"{folder}/{name}", script)  # sbatch calls the job after the file
    try:
        now = time.time()
        number = head.run("sbatch", "--parsable", f"{folder}/{name}", *arguments, root=False)
        return Job(int(number), now)
    except ClusterError as error:
        _require_no_fault(cluster, "no job can start")
        raise ValueError(f"Slurm refuses {name}: {error}") from None
    finally:
        head.run("rm", "--recursive", folder)


def follow(cluster: Cluster, job: Job, seconds: int, show: Callable[[bytes], None]) -> Outcome:
    """Shows a job's output as it grows. A job that is not seen to its end is cancelled."""
    head, start = cluster.machine(), time.monotonic()
    checked = start
    shown: dict[str, int] = {}  # bytes of each file
    try:
        while True:
            try:
                tasks = _tasks(head, job)  # one, or those of an array
            except ClusterError:
                _require_no_fault(cluster, f"job {job} was lost from sight")
                raise
            started = [task for task in tasks if task["JobState"] != "PENDING"]
            paths = dict.fromkeys(path for task in started for path in _output_files(task))
            for path in paths:
                news = _read_from(head, path, shown.get(path, 0), job.submitted)
                if news is not None:
                    shown[path] = shown.get(path, 0) + len(news)
                    show(news)
            active = [task for task in tasks if task["JobState"] in _ACTIVE]
            if not active:
                unwritten = tuple(path for path in paths if path not in (*shown, os.devnull))
                return Outcome(job.number, *_ending(tasks), tuple(shown), unwritten)
            state, reason = active[0]["JobState"], active[0]["Reason"]
            if _HOPELESS.match(reason):
                raise ValueError(f"job {job} can never start ({reason}), and was cancelled")
            now = time.monotonic()
            if seconds and now - start > seconds:
                raise ClusterError(
                    f"job {job} was still {state} after {seconds} s, and was cancelled; "
                    "--timeout gives it longer"
                )
            if now - checked > _HEALTH_SECONDS:
                _require_no_fault(cluster, f"job {job} was cancelled")
                checked = time.monotonic()
            time.sleep(min(_POLL_SECONDS, 0.1 + (now - start) / 4))
    except BaseException:
        with suppress(ClusterError):
            head.run("scancel", job, seconds=health.SECONDS)
        raise


def _require_no_fault(cluster: Cluster, consequence: str) -> None:
    # Twice, since a job that takes all cores can make a single answer late.
    if health.check(cluster, mpi=False).faults and (
        again := health.check(cluster, mpi=False).faults
    ):
        raise ClusterError("\n  ".join([f"{consequence}, because", *map(str, again)]))


def _tasks(head: Machine, job: Job) -> list[dict[str, str]]:
    """Slurm's records. The job's name ends the first line, and a path has a line to itself."""
    records = re.split(r"(?m)^(?=JobId=)", head.run("scontrol", "show", "job", job))[1:]
    return [
        dict(re.findall(r"(\w+Id)=(\d+)", record.partition(" JobName=")[0]))
        | dict(re.findall(r"\b(JobState|Reason|ExitCode)=(\S+)", record.partition("\n")[2])[:3])
        | dict(re.findall(r"(?m)^ +(BatchHost|StdOut|StdErr)=(.*)$", record))
        for record in records
    ]


def _output_files(task: dict[str, str]) -> list[str]:
    job = task["JobId"]
    numbers = {"A": task.get("ArrayJobId", job), "a": task.get("ArrayTaskId", "")}
    numbers |= {"J": job, "j": job, "n": "0", "t": "0"}
    words = {"%": "%", "N": task.get("BatchHost", ""), "s": "batch"}

    def expand(pattern: re.Match[str]) -> str:
        width, letter = pattern.groups()
        return words[letter] if letter in words else numbers[letter].zfill(int(width or 0))

    return [_PATTERN.sub(expand, task[stream]) for stream in ("StdOut", "StdErr")]


def _read_from(head: Machine, path: str, offset: int = 0, since: float = 0) -> bytes | None:
    """None if there is no such file, or if it was last written before `since`."""
    script = """
        if [ -f "$1" ] && [ "$(find -H "$1" -newerct "@$3")" ]; then
            printf + && tail --bytes "+$2" "$1"
        fi"""
    found = head.read("sh", "-c", script, "sh", path, offset + 1, f"{since:f}", root=False)
    return found[1:] if found else None


def _ending(tasks: list[dict[str, str]]) -> tuple[str, int]:
    """The state and status of the first task that did not complete."""
    for task in tasks:
        if task["JobState"] != "COMPLETED":
            return task["JobState"], int(task["ExitCode"].split(":")[0]) or 1
    return "COMPLETED", 0
