"""Joins the forges to the project service."""

from roboco.project.v1 import forge_pb2
from roboco_common.service import Service
from roboco_project.catalog import Catalog
from roboco_project.forges.connections import Connections
from roboco_project.forges.following import Follower
from roboco_project.forges.issues import Issues
from roboco_project.forges.merging import Merging
from roboco_project.forges.proposals import Proposals
from roboco_project.jobs import Jobs
from roboco_project.merge_queue import Queue
from roboco_project.receipts import Receipts


def add_forges(service: Service, catalog: Catalog, jobs: Jobs, queue: Queue, receipts: Receipts) -> None:
    connections = Connections(service)
    catalog.credentials = connections.git_login
    proposals = Proposals(service, catalog, connections, queue, receipts)
    Follower(service, catalog, jobs, proposals)
    Merging(service, queue, proposals)
    service.serve(forge_pb2.DESCRIPTOR, connections, Issues(service, catalog, connections))
