"""Records the roster, and issues, checks and revokes tokens."""

import secrets
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Text, any_, bindparam, delete, or_, select, update
from sqlalchemy.dialects.postgresql import ARRAY, insert

from roboco.orchestrator.v1 import identity_pb2 as pb
from roboco_common.company import CEO, Role
from roboco_common.database import Transaction
from roboco_common.errors import Invalid, NotFound, Unauthenticated
from roboco_common.home import write_private
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import timestamp
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_orchestrator.tables import roster, tokens

DEFAULT_DAYS, MOST_DAYS = 30, 365
# The `roboco` command's token is replaced while it still has this long to live.
RENEW_BEFORE = timedelta(days=7)
# How exact `last_used_at` is. A coarser one saves a write on nearly every check.
USE_PRECISION = timedelta(seconds=20)

_LIVE = (tokens.c.id == any_(bindparam("ids", type_=ARRAY(Text))), tokens.c.expires_at > bindparam("now"))
_STILL_LIVE = select(tokens.c.id).where(*_LIVE)
_CHECK = _STILL_LIVE.add_cte(
    update(tokens)
    .where(*_LIVE, tokens.c.run_id.is_(None))
    .where(or_(tokens.c.last_used_at.is_(None), tokens.c.last_used_at < bindparam("stale")))
    .values(last_used_at=bindparam("now"))
    .cte("used")
)


class Identity:
    def __init__(self, service: Service) -> None:
        self._process = service.process
        self._db = service.db

    async def issue(self, tx: Transaction, caller: Caller, lifetime: timedelta) -> pb.IssueTokenResponse:
        """A caller with a `run_id` gets a run's token, which `revoke_run` ends."""
        caller = replace(caller, token_id=secrets.token_hex(8))
        [row] = await tx.rows(
            insert(tokens).returning(tokens),
            id=caller.token_id,
            agent=caller.slug,
            run_id=caller.run_id or None,
            created_at=tx.now,
            expires_at=tx.now + lifetime,
        )
        return pb.IssueTokenResponse(token=_token(row), secret=self._process.signer.sign(caller, row.expires_at))

    async def revoke_run(self, tx: Transaction, run_id: str) -> None:
        await tx.execute(delete(tokens).where(tokens.c.run_id == run_id))

    async def keep_up(self) -> None:
        """Records the roster, forgets expired tokens, and keeps the `roboco` command's token valid."""
        everyone = self._process.company.everyone
        rows = [agent.model_dump(mode="json", exclude={"model"}) for agent in everyone.values()]
        upsert = insert(roster).values(rows)
        changes = {name: upsert.excluded[name] for name in ("name", "role", "cell")}
        async with self._db.transaction() as tx:
            await tx.execute(upsert.on_conflict_do_update(index_elements=[roster.c.slug], set_=changes))
            await tx.execute(delete(roster).where(roster.c.slug.not_in(everyone)))
            await tx.execute(delete(tokens).where(tokens.c.expires_at < tx.now))
            if await tx.value(_STILL_LIVE, ids=self._saved_token_ids(), now=tx.now + RENEW_BEFORE):
                return
            issued = await self.issue(tx, Caller(CEO, Role.CEO), timedelta(days=DEFAULT_DAYS))
        write_private(self._process.home.ceo_token_file, issued.secret)

    def _saved_token_ids(self) -> list[str]:
        try:
            return [self._process.signer.read(self._process.home.ceo_token_file.read_text()).token_id]
        except FileNotFoundError, Unauthenticated:
            return []

    async def issue_token(self, request: pb.IssueTokenRequest, caller: Caller) -> pb.IssueTokenResponse:
        if not 0 <= request.days <= MOST_DAYS:
            raise Invalid("INVALID_ARGUMENT", f"A token lives for up to {MOST_DAYS} days.")
        agent = self._process.company.member(request.agent)
        async with self._db.transaction() as tx:
            holder = Caller(agent.slug, agent.role, agent.cell)
            return await self.issue(tx, holder, timedelta(days=request.days or DEFAULT_DAYS))

    async def list_tokens(self, request: pb.ListTokensRequest, caller: Caller) -> pb.ListTokensResponse:
        page = Page.of(request)
        found = await self._db.rows(
            select(tokens)
            .where(tokens.c.run_id.is_(None), tokens.c.expires_at > self._process.clock.now())
            .where(tokens.c.position < page.before)
            .order_by(tokens.c.position.desc())
            .limit(page.limit)
        )
        rows, next_page = page.cut(found, lambda row: row.position)
        return pb.ListTokensResponse(tokens=map(_token, rows), next_page_token=next_page)

    async def revoke_token(self, request: pb.RevokeTokenRequest, caller: Caller) -> pb.RevokeTokenResponse:
        async with self._db.transaction() as tx:
            if not await tx.execute(delete(tokens).where(tokens.c.id == request.id)):
                raise NotFound(
                    "UNKNOWN_TOKEN", f"No live token has the id {request.id}. List the tokens to see theirs."
                )
            response = tx.answer(pb.RevokeTokenResponse())
        if request.id in self._saved_token_ids():
            await self.keep_up()
        return response

    async def check_tokens(self, request: pb.CheckTokensRequest, caller: Caller) -> pb.CheckTokensResponse:
        now = self._process.clock.now()
        live = await self._db.values(_CHECK, ids=list(request.ids), now=now, stale=now - USE_PRECISION)
        return pb.CheckTokensResponse(live_ids=live)


def _token(row: AnyRow) -> pb.Token:
    return pb.Token(
        id=row.id,
        agent=row.agent,
        create_time=timestamp(row.created_at),
        expire_time=timestamp(row.expires_at),
        last_use_time=timestamp(row.last_used_at),
    )
