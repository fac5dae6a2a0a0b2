"""An agent's standing instructions: the company's, its role's, its team's and its own.

The parts run from the most shared to the least, so that the provider's cache serves the start of every prompt.
"""

from pathlib import Path

from roboco_common.company import BOARD, Agent, Company, Role, snake_name
from roboco_common.errors import SetupError, did_you_mean
from roboco_common.home import Home

BUILT_IN = Path(__file__).parent
# In a user's file, this stands for the built-in text that the file replaces.
DEFAULT = "{{default}}"
MOST_BYTES = 100_000
# Any other file, such as an editor's backup, is not meant as a blueprint.
TEXT_SUFFIXES = (".md", ".markdown", ".txt")


def compose(home: Home, company: Company, slug: str) -> str:
    agent, own = company.agents[slug], overrides(home, company)
    texts = []
    for part in ("company", f"roles/{agent.role}", f"teams/{agent.team}", f"agents/{slug}"):
        built_in = BUILT_IN / f"{part}.md"
        default = built_in.read_text(encoding="utf-8").strip() if built_in.exists() else ""
        texts.append(own.get(part, DEFAULT).replace(DEFAULT, default).strip())
    return "\n\n".join(filter(None, [*texts, _identity(company, agent)]))


def overrides(home: Home, company: Company) -> dict[str, str]:
    """The user's texts, by part. A file that would be ignored, or cannot be read, is an error."""
    parts = [
        "company",
        *(f"roles/{role}" for role in Role if role not in (Role.CEO, Role.SYSTEM)),
        *(f"teams/{team}" for team in (*company.cells, BOARD)),
        *(f"agents/{slug}" for slug in company.agents),
    ]
    by_spelling = {snake_name(f"{part}.md"): part for part in parts}
    folder = home.path / "blueprints"
    texts: dict[str, str] = {}
    for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
        name = path.relative_to(folder).as_posix()
        if path.suffix.lower() not in TEXT_SUFFIXES or "/." in f"/{name}" or name.lower() == "readme.md":
            continue
        if (part := by_spelling.get(snake_name(name))) is None:
            raise SetupError(f"{path} is no part of a blueprint. {did_you_mean(name, (f'{p}.md' for p in parts))}")
        if part in texts:
            raise SetupError(f"{path} and another file both stand for {part}.md. Keep one.")
        texts[part] = _read(path)
    return texts


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise SetupError(f"{path} is over {MOST_BYTES:,} bytes, and every run would pay for it. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"{path} cannot be read as UTF-8 text: {error}") from None


def _identity(company: Company, agent: Agent) -> str:
    lines = [
        "# You",
        f"You are {agent.slug} ({agent.name or agent.role}), and report to {company.superior_of(agent.slug)}.",
    ]
    peers = [f"{peer.slug} ({peer.role})" for peer in company.agents.values() if _works_with(agent, peer)]
    if peers:
        lines.append(f"You work with {', '.join(peers)}.")
    if agent.role in (Role.CELL_PM, Role.MAIN_PM, Role.PRODUCT_OWNER):
        lines.append(f"The cells are {', '.join(company.cells)}.")
    if channels := [
        name for name, channel in company.channels.items() if agent.slug in company.select(channel.write)
    ]:
        lines.append(f"You may post in {', '.join(channels)}.")
    return "\n".join(lines)


def _works_with(agent: Agent, peer: Agent) -> bool:
    if peer is agent or peer.role == Role.AUDITOR:
        return False
    return peer.team == agent.team or (peer.role == Role.CELL_PM and agent.role in (Role.CELL_PM, Role.MAIN_PM))
