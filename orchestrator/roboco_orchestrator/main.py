"""Wires the orchestrator."""

from functools import partial

from roboco.orchestrator.v1 import identity_pb2, orchestrator_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_orchestrator.budgets import Budgets
from roboco_orchestrator.controls import Controls
from roboco_orchestrator.costs import Costs
from roboco_orchestrator.crew import Crew
from roboco_orchestrator.dispatch import Dispatcher
from roboco_orchestrator.endings import Endings
from roboco_orchestrator.identity import Identity
from roboco_orchestrator.listeners import Listeners
from roboco_orchestrator.machine import Machine
from roboco_orchestrator.office import Office
from roboco_orchestrator.pruning import prune
from roboco_orchestrator.schedules import Schedules
from roboco_orchestrator.status import Status
from roboco_orchestrator.transcripts import Transcripts
from roboco_orchestrator.waiting import Waiting

# Events wake the loops at once. This is for whatever no event tells: midnight, the disk, a dead replica.
RECONCILE_SECONDS = 30


async def start(process: Process) -> None:
    service = Service(process, "orchestrator")
    office, identity = Office(service), Identity(service)
    budgets, machine = Budgets(office), Machine(office)
    status, endings = Status(office, budgets), Endings(office, identity, budgets)
    crew = Crew(office, identity, budgets, endings, machine)

    service.serve(identity_pb2.DESCRIPTOR, identity)
    parts = (status, Controls(office, status), Costs(office, budgets), Transcripts(office), Waiting(office))
    service.serve(orchestrator_pb2.DESCRIPTOR, *parts)
    Listeners(office, crew.causes).listen(service.consumer)
    service.subscribe("task", "messaging", "notification")

    service.every("identity", 600, identity.keep_up)
    service.every("pruning", 600, partial(prune, office))
    steps = {"leases": crew.keep_leases, "settling": endings.settle}
    if process.settings.spawn_agents:
        dispatcher = Dispatcher(office, budgets, machine, crew.launch)
        steps["dispatch"] = dispatcher.dispatch
        process.on_stop.push_async_callback(crew.close)
        process.on_stop.callback(dispatcher.close)
        if process.settings.run_schedules:
            service.every("schedules", 3600, Schedules(office).keep)
    loops = {name: service.every(name, RECONCILE_SECONDS, step) for name, step in steps.items()}
    office.on_change += [loop.wake for loop in loops.values()]
    crew.on_launch = loops["leases"].wake
