"""Kills, freezes and restarts the processes of one company, and watches which of them run."""

import asyncio
import signal
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice

import psutil

from tests.support.running import alive

KINDS = ("kill", "freeze", "restart")
AGENT, EVERYTHING = "agent", "everything"
# Every so many faults, the supervisor itself is killed.
BLACKOUT_EVERY = 66


@dataclass(frozen=True)
class Fault:
    victim: str
    kind: str
    # How long a freeze lasts.
    seconds: float = 0


def schedule(random, victims, number, longest_freeze):
    """Each victim has its turn in every round, and has met each kind of fault after three rounds."""

    def rounds():
        for lap in count():
            for victim in random.sample(victims, len(victims)):
                kind = KINDS[(lap + victims.index(victim)) % len(KINDS)]
                yield Fault(victim, kind, 0.3 + longest_freeze * random.random() ** 3 if kind == "freeze" else 0)

    faults = list(islice(rounds(), number))
    for position in range(BLACKOUT_EVERY // 2, number, BLACKOUT_EVERY):
        faults[position] = Fault(EVERYTHING, "kill")
    return faults


async def inflict(fault, process):
    """False if the process had ended by itself. psutil signals no other process that has taken its id."""
    try:
        if fault.kind == "kill":
            process.kill()
        elif fault.kind == "restart":
            # On SIGTERM Postgres would wait for its clients to leave.
            process.send_signal(signal.SIGINT if fault.victim == "postgres" else signal.SIGTERM)
        else:
            await _freeze([process, *(process.children() if fault.victim == "postgres" else ())], fault.seconds)
    except psutil.NoSuchProcess:
        return False
    return True


async def _freeze(processes, seconds):
    try:
        _signal(processes, signal.SIGSTOP)
        await asyncio.sleep(seconds)
    finally:
        _signal(processes, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Census:
    """Remembers every descendant of the supervisor that it has seen, so an orphan stays in view."""

    def __init__(self, roboco):
        self._roboco = roboco
        self._conversations = {}
        self.living = set()
        # Each holds the conversations of the Claude Code processes that were alive at one moment.
        self.together = set()

    def agents(self):
        with suppress(psutil.NoSuchProcess):
            self.living.update(psutil.Process(self._roboco.process.pid).children(recursive=True))
        self.living = set(alive(self.living))
        for process in self.living - self._conversations.keys():
            with suppress(psutil.Error):
                if process.name() == "claude" and process.parent().name() != "claude":
                    words = process.cmdline()
                    for flag in {"--resume", "--session-id"} & set(words):
                        self._conversations[process] = words[words.index(flag) + 1]
        return alive(self.living & self._conversations.keys())

    async def keep(self):
        while True:
            self.together.add(tuple(sorted(self._conversations[agent] for agent in self.agents())))
            await asyncio.sleep(0.4)
