"""Starts the agents that `roboco-bootstrap --spawn` names, in a running company."""

import asyncio
import sys
from collections.abc import Sequence

from roboco.orchestrator.v1.orchestrator_pb2 import SpawnAgentRequest
from roboco.orchestrator.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from roboco_bootstrap.ceo import as_ceo
from roboco_bootstrap.supervisor import reporting_errors, say
from roboco_common.errors import Refused
from roboco_common.home import Home


async def spawn(home: Home, agents: Sequence[str]) -> None:
    async with as_ceo(home) as clients:
        for agent in agents:
            try:
                await clients(OrchestratorServiceStub).SpawnAgent(SpawnAgentRequest(agent=agent))
                say(f"Asked for {agent} to be started.")
            except Refused as refusal:
                say(f"{agent} was not started: {refusal}")


if __name__ == "__main__":
    with reporting_errors():
        asyncio.run(spawn(Home.locate(), sys.argv[1:]))
