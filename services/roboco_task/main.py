"""Wires the task service."""

from roboco_common.process import Process
from roboco_common.service import Service


async def start(process: Process) -> None:
    Service(process, "task")
