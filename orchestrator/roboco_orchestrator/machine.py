"""Whether this machine can run agents at all: a sandbox, Claude Code, a credential and room on the disk."""

import os
from collections.abc import Mapping

from roboco.orchestrator.v1 import run_pb2 as pb
from roboco_common.database import Transaction
from roboco_common.errors import SetupError
from roboco_common.home import FULL_MB
from roboco_common.sandbox import Sandbox
from roboco_orchestrator import holds
from roboco_orchestrator.blueprints import overrides
from roboco_orchestrator.claude.command import Credential
from roboco_orchestrator.claude.driver import ClaudeCode
from roboco_orchestrator.ladder import HOW_TO_LOG_IN
from roboco_orchestrator.office import Office
from roboco_orchestrator.records import lock_company
from roboco_orchestrator.runner import Runner


class Machine:
    def __init__(self, office: Office, environ: Mapping[str, str] = os.environ) -> None:
        self._office = office
        self._environ = environ
        self._known: dict[holds.Kind, str] | None = None
        self.runner: Runner | None = None

    async def check(self) -> None:
        """Holds the company while something is wrong. A new start also forgets a refused credential."""
        problems = await self._problems()
        if problems == self._known:
            return
        async with self._office.db.transaction() as tx:
            await lock_company(tx)
            await holds.lift(tx, {pb.HOLD_KIND_SETUP, pb.HOLD_KIND_LOGIN} - set(problems))
            for kind, detail in problems.items():
                await holds.place(tx, kind, detail, needs_ceo=True)
        self._known = problems

    async def _problems(self) -> dict[holds.Kind, str]:
        if Credential.find(self._environ) is None:
            return {pb.HOLD_KIND_LOGIN: f"No agent can start without a model credential. {HOW_TO_LOG_IN}"}
        try:
            overrides(self._office.process.home, self._office.company)
            self.runner = self.runner or await self._working_runner()
        except SetupError as error:
            return {pb.HOLD_KIND_SETUP: str(error)}
        return {}

    async def _working_runner(self) -> Runner:
        process, settings = self._office.process, self._office.settings
        bwrap = None if settings.sandbox == "none" else await process.program("bwrap")
        sandbox = Sandbox(bwrap, process.home, self._environ)
        await sandbox.check()
        runner = ClaudeCode(sandbox, settings, process.clock, self._environ)
        await runner.binary()
        return runner

    async def hold_for_the_disk(self, tx: Transaction, is_held: bool) -> None:
        home = self._office.process.home
        free, least = home.free_mb, max(self._office.settings.min_free_disk_mb, FULL_MB)
        if free < least and not is_held:
            detail = f"Only {free} MB are free in {home.path}. Agents start again once {least} MB are."
            await holds.place(tx, pb.HOLD_KIND_DISK, detail, needs_ceo=True)
        elif is_held and free >= least:
            await holds.lift(tx, [pb.HOLD_KIND_DISK])
