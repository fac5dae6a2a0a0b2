"""Logs a browser in to the dashboard."""

import json
import webbrowser
from http.client import HTTPConnection, HTTPException
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

import typer

from roboco_cli.connection import token
from roboco_cli.options import Json
from roboco_cli.output import report, warn
from roboco_common.errors import Refused, Unavailable
from roboco_common.home import Home


def _login_link(path: str) -> Any:
    url = Home.locate().read_endpoints().dashboard_url
    # A direct connection: a proxy from the environment must not see the token.
    dashboard = HTTPConnection(urlsplit(url).netloc, timeout=30)
    headers = {"Authorization": f"Bearer {token()}", "Content-Type": "application/json"}
    try:
        dashboard.request("POST", "/api/login-links", json.dumps({"next": path}), headers)
        answer = json.load(dashboard.getresponse())
    except OSError, HTTPException, ValueError:
        raise Unavailable(
            "SERVICE_UNAVAILABLE", f"No dashboard answers at {url}. `roboco up` must be running."
        ) from None
    finally:
        dashboard.close()
    if "url" not in answer:
        raise Refused(answer["reason"], answer["guidance"], answer["missing"])
    return answer


def open_dashboard(
    task: Annotated[str, typer.Argument(metavar="ID", help="Go to this task's page.", show_default=False)] = "",
    print_only: Annotated[bool, typer.Option("--print", help="Only print the link, for another device.")] = False,
    as_json: Json = False,
) -> None:
    """Open the dashboard, with a link that logs you in once."""
    link = _login_link(f"/tasks/{quote(task.strip(), safe='')}" if task.strip() else "/")
    if as_json:
        report(link, as_json)
        return
    print(link["url"], flush=True)
    if not print_only and not webbrowser.open(link["url"]):
        warn("No browser was found. Open the link yourself. It works once.")
