"""`tilewright serve`."""

import math
from ipaddress import ip_address
from typing import Annotated

import typer

from tilewright._extras import require
from tilewright.cli import language_model as shared
from tilewright.llm.front import BATCH_SIZE
from tilewright.llm.memory import parse_size
from tilewright.serving import (
    MAX_BODY_MIB,
    MAX_BODY_MIB_IF_LIMITED,
    MAX_WAITING,
    OTHER_BODIES_MIB_IF_LIMITED,
)


def serve(
    model: shared.Model,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    api_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", envvar="TILEWRIGHT_API_KEY", help="Clients must send this."),
    ] = None,
    alias: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model's name.", show_default="MODEL")
    ] = None,
    max_waiting: Annotated[
        int, typer.Option(min=0, help="Requests beyond the batch; more are refused with 429.")
    ] = MAX_WAITING,
    max_body_size: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="A larger request is refused with 413.",
            show_default=f"{MAX_BODY_MIB}MiB, or {MAX_BODY_MIB_IF_LIMITED}MiB with a memory limit",
        ),
    ] = None,
    device: shared.DeviceName = "cpu",
    precision: shared.Activations = shared.Precision.A16,
    batch_size: shared.BatchSize = BATCH_SIZE,
    max_length: shared.MaxLength = None,
    memory_limit: shared.MemoryLimit = None,
) -> None:
    """Serve a model with OpenAI's API."""
    require("serve", "tilewright serve")
    # Before the model loads, so that the memory limit counts these modules.
    from tilewright.serving.server import Server, bind

    if api_key is not None and not api_key.strip():
        raise ValueError("--api-key is empty; leave it out to serve without a key")
    default_mib = MAX_BODY_MIB if memory_limit is None else MAX_BODY_MIB_IF_LIMITED
    body_bytes = parse_size(max_body_size or f"{default_mib}MiB", "--max-body-size")
    other_bytes = math.inf if memory_limit is None else OTHER_BODIES_MIB_IF_LIMITED << 20
    with shared.leaving_on_interrupt(), bind(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if api_key is None and not ip_address(address).is_loopback:
            shared.note("Anyone who can reach this machine can use the model; see --api-key.")
        llm = shared.load(model, device, precision, batch_size, max_length, memory_limit)
        name = alias or model
        server = Server(
            llm,
            name,
            api_key=api_key,
            max_waiting=max_waiting,
            max_body_bytes=body_bytes,
            max_total_bytes=body_bytes + other_bytes,
        )
        listener.listen()
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/v1"
        shared.note(f"Serving {name} at {url} with a length limit of {llm.max_length} tokens")
        server.run([listener])
