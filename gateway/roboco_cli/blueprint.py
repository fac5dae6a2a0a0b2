"""Shows an agent's blueprint, with the user's overrides."""

from typing import Annotated

import typer

from roboco_bootstrap.company import load_company
from roboco_cli.options import Json
from roboco_cli.output import report
from roboco_common.company import CEO
from roboco_common.home import Home
from roboco_orchestrator.blueprints import compose


def blueprint(agent: Annotated[str, typer.Argument(metavar="AGENT")], as_json: Json = False) -> None:
    """Print what an agent's next conversation is told. Files in the home's blueprints folder change it."""
    home = Home.locate()
    company = load_company(home)
    if (slug := company.member(agent).slug) == CEO:
        raise typer.BadParameter("the CEO is a person, and has no blueprint.", param_hint="AGENT")
    text = compose(home, company, slug)
    if as_json:
        report({"agent": slug, "blueprint": text}, as_json)
    else:
        print(text)
