"""Wires the project service."""

from datetime import timedelta
from functools import partial

from sqlalchemy import delete

from roboco.project.v1 import checkout_pb2, evidence_pb2, project_pb2
from roboco_common.process import Process
from roboco_common.service import Service
from roboco_project import tables
from roboco_project.catalog import Catalog
from roboco_project.checkouts import Checkouts
from roboco_project.checks import Checks
from roboco_project.forges.wiring import add_forges
from roboco_project.jobs import Jobs
from roboco_project.landing import Landings
from roboco_project.merge_queue import Queue
from roboco_project.projects import Projects
from roboco_project.receipts import Receipts
from roboco_project.saves import Saves
from roboco_project.sessions import Sessions

# Longer than any topic keeps an event, so that a replay finds its job done.
ROWS_KEPT = timedelta(days=60)


async def start(process: Process) -> None:
    service = Service(process, "project")
    catalog = Catalog(service)
    jobs = Jobs(service, catalog.folder_of)
    checks = Checks(service, catalog, jobs)
    saves = Saves(service, catalog, jobs)
    queue = Queue(service, catalog, jobs, checks)
    landings = Landings(service, catalog, jobs, queue)
    receipts = Receipts(service, catalog, jobs, checks)

    service.serve(project_pb2.DESCRIPTOR, Projects(service, catalog, jobs, checks), Sessions(service.db))
    service.serve(checkout_pb2.DESCRIPTOR, Checkouts(service, catalog, jobs, saves), saves, landings)
    service.serve(evidence_pb2.DESCRIPTOR, receipts, saves, landings)
    add_forges(service, catalog, jobs, queue, receipts)
    service.subscribe("task")
    service.every("pruning", 86_400, partial(_forget_old_rows, service))


async def _forget_old_rows(service: Service) -> None:
    before = service.process.clock.now() - ROWS_KEPT
    await service.db.execute(delete(tables.jobs).where(tables.jobs.c.finished_at < before))
    await service.db.execute(delete(tables.passed_checks).where(tables.passed_checks.c.passed_at < before))
