"""Lays tasks out from left to right, each to the right of those that it depends on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from roboco.task.v1.task_pb2 import Task

WIDTH, HEIGHT, GAP_X, GAP_Y = 196, 52, 44, 14


@dataclass(frozen=True)
class Node:
    task: Task
    x: int
    y: int


@dataclass(frozen=True)
class Graph:
    nodes: list[Node]
    # SVG paths.
    edges: list[str]
    width: int
    height: int
    node_size: tuple[int, int] = (WIDTH, HEIGHT)


def lay_out(tasks: Sequence[Task]) -> Graph | None:
    """Leaves out the tasks that no dependency touches. The task service refuses cycles."""
    by_id = {task.id: task for task in tasks}
    needs = {task.id: [d.task_id for d in task.dependencies if d.task_id in by_id] for task in tasks}
    needs = {name: needed for name, needed in needs.items() if needed}
    if not needs:
        return None
    nodes: dict[str, Node] = {}
    rows: Counter[int] = Counter()
    for name in TopologicalSorter(needs).static_order():
        x = max((nodes[need].x + WIDTH + GAP_X for need in needs.get(name, ())), default=1)
        nodes[name] = Node(by_id[name], x, 1 + rows[x] * (HEIGHT + GAP_Y))
        rows[x] += 1
    edges = [_edge(nodes[need], nodes[name]) for name in needs for need in needs[name]]
    return Graph(list(nodes.values()), edges, max(rows) + WIDTH + 1, max(n.y for n in nodes.values()) + HEIGHT + 1)


def _edge(start: Node, end: Node) -> str:
    x1, y1, x2, y2 = start.x + WIDTH, start.y + HEIGHT // 2, end.x, end.y + HEIGHT // 2
    return f"M{x1} {y1}C{x1 + GAP_X // 2} {y1} {x2 - GAP_X // 2} {y2} {x2 - 6} {y2}h6m-5-4 5 4-5 4"
