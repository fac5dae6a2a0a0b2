"""Wires the gateway."""

from roboco_common.process import Process


async def start(process: Process) -> None:
    pass
