"""The roster, cells, channels and models of `company.toml`."""

import re
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from roboco_common.errors import Invalid, did_you_mean

CEO = "ceo"
SYSTEM = "system"
BOARD = "board"
MODEL_ALIASES = ("haiku", "sonnet", "opus")


class Role(StrEnum):
    CEO = "ceo"
    PRODUCT_OWNER = "product_owner"
    HEAD_MARKETING = "head_marketing"
    AUDITOR = "auditor"
    MAIN_PM = "main_pm"
    CELL_PM = "cell_pm"
    DEVELOPER = "developer"
    QA = "qa"
    DOCUMENTER = "documenter"
    SYSTEM = "system"


CELL_ROLES = (Role.DEVELOPER, Role.QA, Role.DOCUMENTER, Role.CELL_PM)
BOARD_ROLES = (Role.MAIN_PM, Role.PRODUCT_OWNER, Role.HEAD_MARKETING, Role.AUDITOR)
PM_ROLES = (Role.CELL_PM, Role.MAIN_PM)


def plain_name(typed: str) -> str:
    """A slug as people type it: in any case, with spaces around it, with its @ or #."""
    return typed.strip().lstrip("@#").lower()


def snake_name(typed: str) -> str:
    return plain_name(typed).replace("-", "_").replace(" ", "_").replace("/", "_")


def model_name(typed: str) -> str:
    """Only an alias loses its capitals, since a gateway's own names may depend on them."""
    if not re.fullmatch(r"\w(\S*[\w\]])?", typed) or not typed.isascii():
        raise ValueError(f"{typed[:60]!r} is no model's name. Write {', '.join(MODEL_ALIASES)} or a full name")
    return typed.lower() if typed.lower() in MODEL_ALIASES else typed


Plain = BeforeValidator(lambda value: plain_name(value) if isinstance(value, str) else value)
Snake = BeforeValidator(lambda value: snake_name(value) if isinstance(value, str) else value)
Slug = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,39}$"), Plain]
CellName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$"), Snake]
TypedRole = Annotated[Role, Snake]
Model = Annotated[str, AfterValidator(model_name)]
Selector = Annotated[str, Plain]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Agent(Section):
    slug: Slug
    name: str = ""
    role: TypedRole
    cell: CellName | None = None
    model: Model | None = None

    @property
    def team(self) -> str:
        return self.cell or BOARD


class Channel(Section):
    """`read` and `write` hold slugs, `cell:NAME`, `role:NAME` or `*`. Whoever may write may read."""

    slug: Slug
    type: Annotated[Literal["cell", "cross_cell", "management", "special"], Snake] = "special"
    cell: CellName | None = None
    read: tuple[Selector, ...] = ()
    write: tuple[Selector, ...] = ()
    welcome: str = ""


class Company(Section):
    timezone: ZoneInfo | None = Field(None, description="Unset: the machine's.")
    models: dict[TypedRole, Model]
    agents: dict[Slug, Agent] = Field(max_length=1000)
    channels: dict[Slug, Channel] = Field(max_length=200)

    @cached_property
    def everyone(self) -> dict[str, Agent]:
        """The agents and the CEO."""
        return {**self.agents, CEO: Agent(slug=CEO, name="CEO", role=Role.CEO)}

    @cached_property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(agent.cell for agent in self.agents.values() if agent.cell))

    def member(self, typed: str) -> Agent:
        if agent := self.everyone.get(plain_name(typed)):
            return agent
        visible = (slug for slug, agent in self.everyone.items() if agent.role != Role.AUDITOR)
        raise Invalid("UNKNOWN_AGENT", f"Nobody is called {typed[:60]!r}. {did_you_mean(typed, visible)}")

    def cell(self, typed: str) -> str:
        if (name := snake_name(typed)) in self.cells:
            return name
        raise Invalid("UNKNOWN_CELL", f"There is no cell {typed[:60]!r}. {did_you_mean(typed, self.cells)}")

    def having(self, role: Role, cell: str | None = None) -> list[str]:
        return [a.slug for a in self.agents.values() if a.role == role and cell in (None, a.cell)]

    def first(self, role: Role, cell: str | None = None) -> str | None:
        return next(iter(self.having(role, cell)), None)

    def superior_of(self, slug: str) -> str:
        """The next step up: cell PM, Main PM, CEO."""
        agent = self.everyone.get(slug)
        if agent is None or agent.cell is None:
            return CEO
        above = self.first(Role.MAIN_PM) if agent.role == Role.CELL_PM else self.first(Role.CELL_PM, agent.cell)
        return above or CEO

    def model_of(self, slug: str) -> str:
        agent = self.agents[slug]
        return agent.model or self.models[agent.role]

    def cell_channel(self, cell: str | None) -> str | None:
        return next((channel.slug for channel in self.channels.values() if cell and channel.cell == cell), None)

    def select(self, selectors: tuple[str, ...]) -> list[str]:
        """The agents that a channel's list stands for. The auditor is never among them."""
        wanted = set(selectors)
        return [
            agent.slug
            for agent in self.agents.values()
            if agent.role != Role.AUDITOR
            and wanted & {"*", agent.slug, f"cell:{agent.cell}", f"role:{agent.role}"}
        ]

    @model_validator(mode="after")
    def can_finish_a_task(self) -> Self:
        problems = [*self._roster_problems(), *self._channel_problems()]
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def _roster_problems(self) -> list[str]:
        problems = [] if self.cells else ["no agent has a cell, so nobody could build a task"]
        for agent in self.agents.values():
            if agent.slug in (CEO, SYSTEM, "pm") or agent.role in (Role.CEO, Role.SYSTEM):
                problems.append(f"{agent.slug} has a name or role that is not for agents")
            elif (agent.role in CELL_ROLES) != (agent.cell is not None) or agent.cell == BOARD:
                needs = "needs a cell other than board" if agent.role in CELL_ROLES else "belongs to no cell"
                problems.append(f"{agent.slug} is a {agent.role}, which {needs}")
        for cell in self.cells:
            problems += [
                f"cell {cell} has no {role}, so it could never finish a task"
                for role in CELL_ROLES
                if not self.having(role, cell)
            ]
        single = [(role, None) for role in BOARD_ROLES] + [(Role.CELL_PM, cell) for cell in self.cells]
        crowded = [(role, agents) for role, cell in single if len(agents := self.having(role, cell)) > 1]
        return problems + [f"{' and '.join(agents)} cannot both be the {role}" for role, agents in crowded]

    def _channel_problems(self) -> list[str]:
        valid = {"*", *self.everyone, *(f"cell:{cell}" for cell in self.cells), *(f"role:{role}" for role in Role)}
        return [
            f"channel {channel.slug} lists {selector}, which is nobody. {did_you_mean(selector, valid)}"
            for channel in self.channels.values()
            for selector in channel.read + channel.write
            if selector not in valid
        ]
