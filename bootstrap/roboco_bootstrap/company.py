"""Loads `company.toml`: the home's, with the built-in one for the parts that it leaves out."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from roboco_common.company import Agent, Channel, Company, plain_name, snake_name
from roboco_common.errors import SetupError, did_you_mean
from roboco_common.home import Home
from roboco_common.tomlfile import problems_of, read_toml

BUILT_IN = Path(__file__).with_name("company.toml")


def load_company(home: Home) -> Company:
    path = home.company_file if home.company_file.exists() else BUILT_IN
    built_in = read_toml(BUILT_IN)
    try:
        typed = _section(read_toml(path), "the file", set(Company.model_fields))
        fields = typed | {
            "models": built_in["models"] | _section(typed.get("models", {}), "[models]", set(built_in["models"])),
            "agents": _named(typed.get("agents", built_in["agents"]), "agents", Agent),
            "channels": _named(typed.get("channels", {}), "channels", Channel),
        }
        company = Company.model_validate(fields)
        return company if "channels" in typed else _with_channels(company, built_in["channels"])
    except ValueError as error:
        problems = problems_of(error) if isinstance(error, ValidationError) else [str(error)]
        raise SetupError("\n- ".join([f"Fix {path}:", *problems])) from None


def _section(table: Any, where: str, keys: set[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a table of keys and values.")
    section = {snake_name(key): value for key, value in table.items()}
    if len(section) < len(table):
        raise ValueError(f"{where} gives one key twice, in two spellings.")
    for key in section.keys() - keys:
        raise ValueError(f"{key} is no key of {where}. {did_you_mean(key, keys)}")
    return section


def _named(tables: Any, where: str, kind: type[Agent | Channel]) -> dict[str, Any]:
    if not isinstance(tables, dict):
        raise ValueError(f"{where} must be a table with one entry for each name, as in [{where}.NAME].")
    if len({plain_name(slug) for slug in tables}) < len(tables):
        raise ValueError(f"[{where}] gives one name twice, in two spellings.")
    keys = set(kind.model_fields) - {"slug"}
    return {slug: _section(table, f"[{where}.{slug}]", keys) | {"slug": slug} for slug, table in tables.items()}


def _with_channels(company: Company, built_in: dict[str, Any]) -> Company:
    """The built-in channels that anyone on this roster is in, and one for each cell that has none."""
    channels = [Channel(slug=slug, **table) for slug, table in built_in.items()]
    channels += [
        Channel(slug=f"{cell.replace('_', '-')}-cell", type="cell", cell=cell, write=(f"cell:{cell}",))
        for cell in company.cells
        if cell not in {channel.cell for channel in channels}
    ]
    used = {channel.slug: channel for channel in channels if company.select(channel.read + channel.write)}
    return company.model_copy(update={"channels": used})
