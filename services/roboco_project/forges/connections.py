"""The forges that the CEO has connected. Their tokens are encrypted at rest, and never leave this service."""

from collections.abc import Mapping, Sequence

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from roboco.project.v1 import forge_pb2 as pb
from roboco.project.v1.project_pb2 import Project
from roboco_common.errors import Invalid, NotFound, Refused, did_you_mean
from roboco_common.home import write_private
from roboco_common.identity import Caller
from roboco_common.paging import Page
from roboco_common.protodata import enum_label, enum_number, timestamp
from roboco_common.service import Service
from roboco_common.statements import AnyRow
from roboco_project.forges.addresses import PUBLIC_HOSTS, Address, repository_under
from roboco_project.forges.api import Api, Rejected
from roboco_project.forges.forge import Forge, name_of
from roboco_project.forges.gitea import Gitea
from roboco_project.forges.github import GitHub
from roboco_project.forges.gitlab import GitLab
from roboco_project.git.folders import locked
from roboco_project.tables import forges, projects

KINDS: dict[str, type[Forge]] = {"gitea": Gitea, "gitlab": GitLab, "github": GitHub}
# How many folders deep a forge may be served, as in https://example.org/tools/git.
DEEPEST_ROOT = 2
# Git asks this for a login, and only for the host that it is set for. The token is in no argument and no file.
HELPER = """!f() { test "$1" != get || printf 'username=%s\\npassword=%s\\n' "$FORGE_USER" "$FORGE_TOKEN"; }; f"""

_ALL = select(forges).order_by(func.length(forges.c.url).desc())


class Connections:
    def __init__(self, service: Service) -> None:
        self._db = service.db
        self._process = service.process
        self._key_file = service.process.home.secrets / "forge.key"
        self._apis: dict[bytes, Api] = {}
        service.process.resources.push_async_callback(self._close)

    async def forge_of(self, project: Project) -> Forge | None:
        if (found := _match(await self._db.rows(_ALL), project.git_url)) is None:
            return None
        row, repository = found
        if row.token not in self._apis:
            self._apis[row.token] = self._api(row.url, row.root, row.kind, self._decrypt(row))
        return KINDS[row.kind](self._apis[row.token], repository)

    async def git_login(self, project: Project) -> Mapping[str, str]:
        """An SSH address goes on using the user's own keys."""
        if not project.git_url.startswith("http") or not (
            found := _match(await self._db.rows(_ALL), project.git_url)
        ):
            return {}
        row, key = found[0], f"credential.{Address.parse(project.git_url).origin}.helper"
        # The empty value comes first and clears the user's helpers, which would store the token.
        return {
            "GIT_CONFIG_COUNT": "2",
            "GIT_CONFIG_KEY_0": key,
            "GIT_CONFIG_KEY_1": key,
            "GIT_CONFIG_VALUE_0": "",
            "GIT_CONFIG_VALUE_1": HELPER,
            "FORGE_USER": KINDS[row.kind].GIT_USER,
            "FORGE_TOKEN": self._decrypt(row),
        }

    async def connect_forge(self, request: pb.ConnectForgeRequest, caller: Caller) -> pb.ConnectForgeResponse:
        address, token = Address.parse(request.url), request.token.strip()
        if not (token.isascii() and token.isprintable()) or len(token.split()) != 1:
            raise Invalid(
                "INVALID_ARGUMENT", "That is no token: it is empty, or has a space or a special character."
            )
        found = await self._probe(address, token, enum_label(pb.ForgeKind, request.kind))
        async with locked(self._key_file.with_suffix(".lock")):
            if not self._key_file.exists():
                write_private(self._key_file, Fernet.generate_key().decode())
        sealed = Fernet(self._key_file.read_bytes()).encrypt(token.encode())
        async with self._db.transaction() as tx:
            values = {**found, "token": sealed, "connected_at": tx.now}
            add = insert(forges).values(url=address.url().lower(), **values)
            [row] = await tx.rows(add.on_conflict_do_update(index_elements=["url"], set_=values).returning(forges))
            forge = _shown(row, await tx.rows(_ALL), await tx.values(select(projects.c.data)))
            return tx.answer(pb.ConnectForgeResponse(forge=forge))

    async def list_forges(self, request: pb.ListForgesRequest, caller: Caller) -> pb.ListForgesResponse:
        page, everything = Page.of(request), await self._db.rows(_ALL)
        later = sorted((row for row in everything if row.position > page.after), key=lambda row: row.position)
        rows, token = page.cut(later, lambda row: row.position)
        saved = await self._db.values(select(projects.c.data))
        return pb.ListForgesResponse(
            forges=[_shown(row, everything, saved) for row in rows], next_page_token=token
        )

    async def disconnect_forge(
        self, request: pb.DisconnectForgeRequest, caller: Caller
    ) -> pb.DisconnectForgeResponse:
        url = Address.parse(request.url).url().lower()
        async with self._db.transaction() as tx:
            if not await tx.execute(delete(forges).where(forges.c.url == url)):
                hint = did_you_mean(url, await tx.values(select(forges.c.url)))
                raise NotFound("UNKNOWN_FORGE", f"{url} is not connected. {hint}")
            return tx.answer(pb.DisconnectForgeResponse())

    async def _probe(self, address: Address, token: str, kind: str) -> dict[str, str]:
        """Finds which forge answers, and in which folder, by asking each API whose token this is."""
        known = kind or PUBLIC_HOSTS.get(address.host)
        roots = [address.url(depth) for depth in range(min(len(address.path), DEEPEST_ROOT) + 1)]
        refusal = None
        for root in roots:
            for candidate in [known] if known else KINDS:
                api = self._api(address.url(), root, candidate, token)
                try:
                    user = await api.get("/user")
                    if isinstance(user, dict) and name_of(user):
                        return {"root": root, "kind": candidate, "account": name_of(user)}
                except Rejected as error:
                    refusal = refusal or (error.words if error.status in (401, 403) else None)
                finally:
                    await api.close()
        if refusal:
            raise Invalid("BAD_TOKEN", f"{address.origin} does not accept that token: {refusal}")
        raise Invalid("NOT_A_FORGE", f"No GitHub, Gitea, Forgejo or GitLab answers at {address.url()}.")

    def _api(self, url: str, root: str, kind: str, token: str) -> Api:
        return Api(url, KINDS[kind].api_url(root), token, KINDS[kind].HEADERS, self._process.clock)

    def _decrypt(self, row: AnyRow) -> str:
        try:
            return Fernet(self._key_file.read_bytes()).decrypt(row.token).decode()
        except FileNotFoundError, InvalidToken:
            guidance = f"The key to the token of {row.url} is lost. Run `roboco forge connect {row.url}` again."
            raise Refused("FORGE_KEY_LOST", guidance) from None

    async def _close(self) -> None:
        for api in self._apis.values():
            await api.close()


def _match(longest_first: Sequence[AnyRow], git_url: str) -> tuple[AnyRow, str] | None:
    found = ((row, repository_under(row.url, row.root, git_url)) for row in longest_first)
    return next(((row, repository) for row, repository in found if repository), None)


def _shown(row: AnyRow, everything: Sequence[AnyRow], saved_projects: Sequence[bytes]) -> pb.Forge:
    matches = ((it.slug, _match(everything, it.git_url)) for it in map(Project.FromString, saved_projects))
    return pb.Forge(
        url=row.url,
        kind=enum_number(pb.ForgeKind, row.kind),
        account=row.account,
        connect_time=timestamp(row.connected_at),
        projects=sorted(slug for slug, found in matches if found and found[0].url == row.url),
    )
