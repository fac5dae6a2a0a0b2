"""Sessions: a group's messages in stretches, each bounded by age, count, length and silence."""

from datetime import timedelta

from sqlalchemy import DateTime, Integer, bindparam, case, func, select, update
from sqlalchemy.dialects.postgresql import insert

from roboco.events.v1.messaging_events_pb2 import SessionClosed
from roboco.messaging.v1 import messaging_pb2 as pb
from roboco_common.database import Transaction
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_common.textsearch import newest_with
from roboco_messaging.access import Access, Place, open_to, place_in, reader
from roboco_messaging.tables import sessions

NOW, LENGTH = bindparam("now", type_=DateTime(True)), bindparam("length", type_=Integer)

_OPEN_HERE = (
    sessions.c.channel == bindparam("in_channel"),
    sessions.c.group_name == bindparam("in_group"),
    sessions.c.end_reason.is_(None),
)
_OPEN = (
    insert(sessions)
    .values(message_count=0, content_length=0, started_at=NOW, last_activity_at=NOW)
    .on_conflict_do_nothing()
)


class Sessions:
    def __init__(self, service: Service, access: Access) -> None:
        self._db = service.db
        self._clock = service.process.clock
        self._access = access
        settings, session = service.process.settings, sessions.c
        window_end = session.started_at + timedelta(minutes=settings.session_max_minutes)
        idle_end = session.last_activity_at + timedelta(seconds=settings.session_idle_seconds)
        too_long = session.content_length + LENGTH > settings.session_max_characters
        # The boundary that keeps a message of `length` characters out of a session `now`, or null.
        self._boundary = case(
            (session.message_count >= settings.session_max_messages, pb.BOUNDARY_MESSAGE_COUNT),
            ((idle_end < window_end) & (idle_end < NOW), pb.BOUNDARY_TIMEOUT),
            (window_end < NOW, pb.BOUNDARY_TIME_WINDOW),
            # An empty session takes a message of any length.
            (too_long & (session.message_count > 0), pb.BOUNDARY_CONTENT_LENGTH),
        )
        # Counts a message into the open session and gives its id, unless there is none or a boundary is reached.
        self.admitting = (
            update(sessions)
            .where(*_OPEN_HERE, self._boundary.is_(None))
            .values(
                message_count=session.message_count + 1,
                content_length=session.content_length + LENGTH,
                last_activity_at=func.greatest(session.last_activity_at, NOW),
            )
            .returning(session.id)
        )
        closing = update(sessions).where(*_OPEN_HERE).returning(sessions)
        self._close_at_boundary = closing.where(self._boundary.is_not(None)).values(end_reason=self._boundary)
        self._close_on_request = closing.values(end_reason=func.coalesce(self._boundary, pb.BOUNDARY_REQUESTED))

    async def roll_over(self, tx: Transaction, place: Place, length: int = 0, *, requested: bool = False) -> None:
        """Leaves the place with an open session. Of two senders who race here, one closes and one opens."""
        closing = self._close_on_request if requested else self._close_at_boundary
        if closed := await tx.row(
            closing, in_channel=place.channel, in_group=place.group, now=tx.now, length=length
        ):
            tx.emit(SessionClosed(session=_session(closed, closed.end_reason)), key=place.channel)
        await tx.execute(_OPEN, channel=place.channel, group_name=place.group, roles=place.roles, now=tx.now)

    async def create_session(self, request: pb.CreateSessionRequest, caller: Caller) -> pb.CreateSessionResponse:
        place = await place_in(self._db, caller, self._access.to_write(caller, request.channel), request.group)
        async with self._db.transaction() as tx:
            await self.roll_over(tx, place, requested=True)
            [row] = await tx.rows(
                select(sessions).where(*_OPEN_HERE), in_channel=place.channel, in_group=place.group
            )
            return tx.answer(pb.CreateSessionResponse(session=_session(row, None)))

    async def list_sessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        page, channel = Page.of(request), self._access.to_read(caller, request.channel)
        # Nothing closes a session until the next message comes, so one that has run out is shown as ended.
        ended = func.coalesce(sessions.c.end_reason, self._boundary).label("ended")
        query = select(sessions, ended).where(open_to(sessions.c.roles)).limit(page.limit)
        if request.group:
            query = query.where(
                sessions.c.group_name == (await place_in(self._db, caller, channel, request.group)).group
            )
        found = await self._db.rows(
            newest_with(query, sessions.c.channel, channel, page.before),
            role=reader(caller),
            now=self._clock.now(),
            length=0,
        )
        rows, next_page = page.cut(found, lambda row: row.id)
        return pb.ListSessionsResponse(
            sessions=(_session(row, row.ended) for row in rows), next_page_token=next_page
        )


def _session(row: AnyRow, end_reason: pb.Boundary.ValueType | None) -> pb.Session:
    return pb.Session(
        id=row.id,
        channel=row.channel,
        group=row.group_name,
        message_count=row.message_count,
        content_length=row.content_length,
        start_time=timestamp(row.started_at),
        last_activity_time=timestamp(row.last_activity_at),
        end_time=timestamp(row.last_activity_at) if end_reason else None,
        end_reason=end_reason or pb.BOUNDARY_UNSPECIFIED,
    )
