"""The `roboco-bootstrap` command."""

import argparse
import asyncio

from roboco_bootstrap.company import load_company
from roboco_bootstrap.database import reachable
from roboco_bootstrap.migrate import migrate
from roboco_bootstrap.supervisor import reporting_errors, say
from roboco_bootstrap.up import up
from roboco_common.home import Home
from roboco_common.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="roboco-bootstrap",
        description="Prepares the database, then runs the company as `roboco up` does. Safe to repeat.",
    )
    database = parser.add_mutually_exclusive_group()
    database.add_argument("--db-only", action="store_true", help="create or migrate the database, and stop")
    database.add_argument("--skip-db", action="store_true", help="change no schema, and refuse one that is behind")
    parser.add_argument("--spawn", nargs="+", default=[], metavar="AGENT", help="start these agents once ready")
    arguments = parser.parse_args()
    if not arguments.db_only:
        up(skip_db=arguments.skip_db, spawn=arguments.spawn)
    elif arguments.spawn:
        parser.error("--db-only starts nothing, so it cannot go with --spawn")
    else:
        with reporting_errors():
            asyncio.run(prepare_database(Home.locate()))


async def prepare_database(home: Home) -> None:
    company = load_company(home)
    async with reachable(home, load_settings(home)) as (admin_url, running):
        if not running:
            await migrate(admin_url, home)
    if running:
        say(f"The company in {home.path} is running, and its database was left as it is.")
    else:
        say(f"The database of {home.path} is ready for {len(company.agents)} agents and the CEO.")
