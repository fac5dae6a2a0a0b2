"""Wires the task service."""

from roboco.task.v1 import task_service_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_task.building import Building
from roboco_task.claiming import Claiming
from roboco_task.consumers import Consumers
from roboco_task.editing import Editing
from roboco_task.filing import Filing
from roboco_task.holding import Holding
from roboco_task.lookahead import Lookahead
from roboco_task.reading import Reading
from roboco_task.reviewing import Reviewing
from roboco_task.scanning import Scanning
from roboco_task.store import Store
from roboco_task.sweeping import Sweeping
from roboco_task.workspaces import Workspaces


async def start(process: Process) -> None:
    service = Service(process, "task")
    store = Store(service)
    workspaces = Workspaces(store)
    service.serve(
        task_service_pb2.DESCRIPTOR,
        workspaces,
        *(part(store) for part in (Filing, Editing, Reading, Scanning)),
        *(part(store, workspaces) for part in (Claiming, Building, Reviewing, Holding)),
    )
    Consumers(store, service.consumer)
    if process.settings.spawn_agents:
        Lookahead(service, store, workspaces)
    service.subscribe("task", "project")
    sweeping = Sweeping(store, workspaces)
    store.on_due = service.every("sweep", 60, sweeping.sweep).wake
    service.every("roster", 24 * 3600, sweeping.follow_roster)
