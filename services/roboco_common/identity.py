"""Who is calling: signed tokens, and the check that a token is still live."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import jwt

from roboco_common.company import SYSTEM, Company, Role
from roboco_common.errors import Unauthenticated

# How long a service trusts the orchestrator's word that a token is live.
TRUST_SECONDS = 0.8
HOW_TO_LOG_IN = "Send `Authorization: Bearer TOKEN`, with a token from `roboco token`."


@dataclass(frozen=True)
class Caller:
    slug: str
    role: Role
    cell: str | None = None
    # A run's token also names the run, its task and its trace.
    run_id: str = ""
    task_id: str = ""
    traceparent: str = ""
    token_id: str = ""

    @property
    def sees_all(self) -> bool:
        """Whether every channel, journal and notification is open to the caller."""
        return self.role in (Role.CEO, Role.AUDITOR, Role.SYSTEM)


SYSTEM_CALLER = Caller(SYSTEM, Role.SYSTEM)


class Signer:
    """Signs and reads tokens with the home's key. Expiry and revocation are the orchestrator's to tell."""

    def __init__(self, key: bytes, company: Company) -> None:
        self._key = jwt.Key.from_secret(key, "HS256")
        self._company = company
        self.read = lru_cache(maxsize=4096)(self._read)

    def sign(self, caller: Caller, expires: datetime | None = None) -> str:
        claims = {
            "sub": caller.slug,
            "jti": caller.token_id,
            "exp": expires,
            "run": caller.run_id,
            "task": caller.task_id,
            "trace": caller.traceparent,
        }
        return jwt.encode({name: value for name, value in claims.items() if value}, self._key)

    def _read(self, token: str) -> Caller:
        try:
            claims = jwt.decode(token, self._key, options={"require": ["sub"], "verify_exp": False})
        except jwt.InvalidTokenError:
            raise Unauthenticated(
                "INVALID_TOKEN", f"This company did not issue that token. {HOW_TO_LOG_IN}"
            ) from None
        if claims["sub"] == SYSTEM:
            return SYSTEM_CALLER
        if (agent := self._company.everyone.get(claims["sub"])) is None:
            raise Unauthenticated("INVALID_TOKEN", f"{claims['sub']} is no longer on the roster. {HOW_TO_LOG_IN}")
        details = (claims.get(name, "") for name in ("run", "task", "trace", "jti"))
        return Caller(agent.slug, agent.role, agent.cell, *details)


class Authenticator:
    """Turns an Authorization header into a caller. All tokens in use are checked in one call, about once a second."""

    def __init__(self, signer: Signer, check: Callable[[set[str]], Awaitable[set[str]]]) -> None:
        self._signer = signer
        self._check = check
        self._live: set[str] = set()
        self._live_until = 0.0
        self._seen: set[str] = set()
        self._checking = asyncio.Lock()

    async def __call__(self, authorization: str | None) -> Caller:
        scheme, _, token = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not token:
            raise Unauthenticated("MISSING_TOKEN", f"The call has no token. {HOW_TO_LOG_IN}")
        caller = self._signer.read(token.strip())
        if caller.role != Role.SYSTEM and not await self._is_live(caller.token_id):
            raise Unauthenticated(
                "EXPIRED_TOKEN", f"That token has expired, was revoked, or its run has ended. {HOW_TO_LOG_IN}"
            )
        return caller

    def _is_trusted(self, token_id: str) -> bool:
        return token_id in self._live and time.monotonic() < self._live_until

    async def _is_live(self, token_id: str) -> bool:
        self._seen.add(token_id)
        if self._is_trusted(token_id):
            return True
        async with self._checking:
            if not self._is_trusted(token_id):
                asked_at = time.monotonic()
                wanted = self._seen | {token_id}
                if asked_at >= self._live_until:
                    self._seen = set()
                else:
                    wanted |= self._live
                self._live = await self._check(wanted)
                self._live_until = asked_at + TRUST_SECONDS
            return token_id in self._live
