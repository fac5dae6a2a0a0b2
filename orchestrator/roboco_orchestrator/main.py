"""Wires the orchestrator."""

from roboco.orchestrator.v1 import identity_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_orchestrator.identity import Identity


async def start(process: Process) -> None:
    service = Service(process, "orchestrator")
    identity = Identity(service)
    service.serve(identity_pb2.DESCRIPTOR, identity)
    service.every("identity", 3600, identity.keep_up)
