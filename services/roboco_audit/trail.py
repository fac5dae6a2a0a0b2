"""The append-only record of every event. Each entry is sealed with a key that is not in the database."""

import hmac
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from sqlalchemy import BigInteger, LargeBinary, Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.audit.v1.audit_service_pb2 import VerifyTrailResponse
from roboco.events.v1.event_pb2 import Event
from roboco_audit.tables import Time, trail, trail_head
from roboco_common.database import Queries, Transaction
from roboco_common.errors import Invalid
from roboco_common.protodata import moment
from roboco_common.statements import AnyRow

VERIFY_BATCH = 500
SEAL_BYTES = 16

_COLUMNS: dict[str, Any] = {
    "position": BigInteger,
    "time": Time,
    "kind": Text,
    "actor": Text,
    "task_id": Text,
    "run_id": Text,
    "event": LargeBinary,
    "seal": LargeBinary,
}
_LOCK_HEAD = (
    insert(trail_head)
    .values(id=1, position=0, link=b"")
    .on_conflict_do_update(index_elements=["id"], set_={"id": 1})
    .returning(trail_head.c.position, trail_head.c.link)
)
_ROWS = select(*(func.unnest(bindparam(f"{name}s", type_=ARRAY(kind))) for name, kind in _COLUMNS.items()))
_APPEND = (
    update(trail_head)
    .values(position=bindparam("last"), link=bindparam("last_link"))
    .add_cte(insert(trail).from_select(list(_COLUMNS), _ROWS).cte("appended"))
)
_AFTER = select(trail).where(trail.c.position > bindparam("after")).order_by("position").limit(VERIFY_BATCH)
_HEAD = select(trail_head.c.position, trail_head.c.link)


def kind_of(event: Event) -> str:
    return event.payload.type_url.rpartition(".")[2]


def _searchable(event: Event) -> tuple[Any, ...]:
    return moment(event.time), kind_of(event), event.actor, event.task_id or None, event.run_id or None


async def last_position(db: Queries) -> int:
    return int(await db.value(_HEAD) or 0)


class Trail:
    def __init__(self, signing_key: bytes) -> None:
        self._key = hmac.digest(signing_key, b"audit trail", "sha256")

    def _seal(self, link: bytes, event: bytes) -> tuple[bytes, bytes]:
        """An entry's seal, and the link to the next entry.

        Only the last link is stored. So whoever cuts off the end cannot put back the head that belongs to the rest.
        """
        digest = blake2b(link + event, key=self._key).digest()
        return digest[:SEAL_BYTES], digest[32:]

    async def append(self, tx: Transaction, events: Sequence[Event]) -> None:
        [(position, link)] = await tx.rows(_LOCK_HEAD)
        rows = []
        for event in events:
            position, encoded = position + 1, event.SerializeToString()
            seal, link = self._seal(link, encoded)
            rows.append((position, *_searchable(event), encoded, seal))
        columns = {f"{name}s": values for name, values in zip(_COLUMNS, zip(*rows, strict=True), strict=True)}
        await tx.execute(_APPEND, last=position, last_link=link, **columns)

    async def verify(self, db: Queries, anchor: str = "") -> VerifyTrailResponse:
        anchored, anchor_seal = _read_anchor(anchor)
        end, end_link = await db.row(_HEAD) or (0, b"")
        position, seal, link = 0, b"", b""

        def broken(at: int, problem: str) -> VerifyTrailResponse:
            return VerifyTrailResponse(entries=at - 1, first_bad_position=at, problem=f"Entry {at} {problem}.")

        while position < end:
            if not (rows := await db.rows(_AFTER, after=position)):
                return broken(position + 1, "is missing")
            for row in rows[: end - position]:
                position += 1
                seal, link = self._seal(link, row.event)
                if row.position != position:
                    return broken(position, "is missing")
                if row.seal != seal or not _is_filed_right(row):
                    return broken(position, "is not what was recorded")
                if position == anchored and seal != anchor_seal:
                    return broken(position, "is not the one that the anchor names")
        if link != end_link or anchored > end:
            return broken(end + 1, "and all that followed it were removed")
        # Read in this order, a row beyond the head cannot be one that was appended meanwhile.
        highest = await db.value(select(func.max(trail.c.position))) or 0
        if highest > (end := await last_position(db)) or await db.row(select(trail).where(trail.c.position < 1)):
            return broken(end + 1, "was not written by RoboCo")
        return VerifyTrailResponse(
            intact=True, entries=position, anchor=f"{position}:{seal.hex()}" if seal else ""
        )


def _is_filed_right(row: AnyRow) -> bool:
    """Changing a column that searches use would hide an entry as well as changing the event."""
    return (row.time, row.kind, row.actor, row.task_id, row.run_id) == _searchable(Event.FromString(row.event))


def _read_anchor(anchor: str) -> tuple[int, bytes]:
    if not anchor:
        return 0, b""
    try:
        position, seal = anchor.split(":")
        if int(position) > 0 and len(seal) == 2 * SEAL_BYTES:
            return int(position), bytes.fromhex(seal)
    except ValueError:
        pass
    raise Invalid("INVALID_ARGUMENT", "That is no anchor. Give the `anchor` of an earlier answer, or none.")
