"""Bearer tokens for people."""

from functools import partial
from typing import Annotated

import typer

from roboco.orchestrator.v1 import identity_pb2 as pb
from roboco.orchestrator.v1.identity_pb2_grpc import IdentityServiceStub
from roboco_cli.connection import call, pages
from roboco_cli.options import Json
from roboco_cli.output import Part, as_data, present, report, table


async def token(
    agent: Annotated[str, typer.Argument(metavar="AGENT|ceo", help="Whose rights the token has.")],
    days: Annotated[float, typer.Option(help="How long it is valid, up to 365.")] = 30,
    as_json: Json = False,
) -> None:
    """Print a new bearer token for MCP, gRPC and HTTP. While you use an agent's, that agent is not started."""
    if not days > 0:
        raise typer.BadParameter("it must be above 0.", param_hint="--days")
    issued = await call(IdentityServiceStub).IssueToken(pb.IssueTokenRequest(agent=agent, days=days))
    if as_json:
        report(as_data(issued.token) | {"token": issued.secret}, as_json)
    else:
        print(issued.secret)


def _draw(tokens: list[pb.Token]) -> Part:
    rows = ((t.id, t.agent, t.create_time, t.last_use_time, t.expire_time) for t in tokens)
    return table(("id", "holder", "issued", "last used", "expires"), rows)


async def list_tokens(as_json: Json = False) -> None:
    """List the valid tokens of people."""
    fetch = partial(pages, call(IdentityServiceStub).ListTokens, pb.ListTokensRequest(), "tokens")
    await present(fetch, _draw, as_json)


async def revoke(token_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Make every service refuse a token within a second."""
    token_id = token_id.strip().lower()
    await call(IdentityServiceStub).RevokeToken(pb.RevokeTokenRequest(id=token_id))
    report({"id": token_id}, as_json, f"Revoked {token_id}.")
