"""The roster, and other services' events, for tests of the services that follow them."""

from itertools import count

from roboco.events.v1.task_events_pb2 import TaskMoved
from roboco.task.v1 import task_pb2
from roboco_common.errors import Denied, NotFound
from roboco_common.protodata import enum_number
from tests.support.company import eventually

BACKEND = ["be-dev-1", "be-dev-2", "be-qa", "be-pm", "be-doc"]
FRONTEND = ["fe-dev-1", "fe-dev-2", "fe-qa", "fe-pm", "fe-doc"]
UX = ["ux-dev", "ux-qa", "ux-pm", "ux-doc"]
AGENTS = ["product-owner", "head-marketing", "auditor", "main-pm", *BACKEND, *FRONTEND, *UX]
VERSIONS = count(1)


async def people(company, *slugs):
    return [company.ceo if slug == "ceo" else await company.agent(slug) for slug in slugs]


async def allowed(call):
    try:
        await call
    except Denied, NotFound:
        return False
    return True


def task(status, actor="", **fields):
    """TASK-1 of the backend cell, which be-dev-1 builds."""
    basics = {"id": "TASK-1", "title": "Add a greeting", "team": "backend", "owner": "be-pm"}
    basics |= {"assigned_to": "be-dev-1", "created_by": "ceo", "turn": {"actor": actor}, "version": next(VERSIONS)}
    return task_pb2.Task(status=enum_number(task_pb2.TaskStatus, status), **basics | fields)


def moved(status, actor="", action="", note="", **fields):
    return TaskMoved(task=task(status, actor, **fields), action=action, note=note)


async def deliver(company, service, payload, by="system"):
    """Publishes a task's or the orchestrator's event, and waits until `service` has handled it."""
    await company.emit("task" if hasattr(payload, "task") else "orchestrator", payload, actor=by)
    event, _ = (await company.events(type(payload)))[-1]
    await eventually(lambda: company.sql(f"SELECT 1 FROM {service}.seen_events WHERE id = $1", event.id))
