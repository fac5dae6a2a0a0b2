"""People who write throughout a trial, and the ledger of what the company has acknowledged."""

import asyncio
from collections import defaultdict
from itertools import count

from roboco_common.errors import SetupError, Unavailable
from tests.support.company import Person

# A person works as this agent, so the company never starts it.
WRITER, WRITERS_CELL, WRITERS_CHANNEL = "ux-dev", "ux_ui", "uxui-cell"


class Clients:
    def __init__(self, home):
        self._home = home
        self._people = {}
        self._numbers = count(1)
        self._ceo_token = home.ceo_token_file.read_text()
        # The texts of the acknowledged writes, by kind.
        self.acknowledged = defaultdict(list)
        self.sent_again = 0
        self.outages = []

    def person(self, token=None):
        endpoints, token = self._home.read_endpoints(), token or self._ceo_token
        if (key := (str(endpoints), token)) not in self._people:
            self._people[key] = Person(endpoints, token, patience=0)
        return self._people[key]

    async def call(self, method, token=None, **fields):
        """Tries until the company answers, at whichever address it has by then."""
        while True:
            try:
                return await getattr(self.person(token), method)(**fields)
            except (Unavailable, SetupError) as outage:
                self.outages.append(str(outage))
            await asyncio.sleep(0.2)

    async def write(self, kind, method, field, text="", token=None, **fields):
        """Every fifth write is sent once more after its answer, as if that had been lost."""
        number = next(self._numbers)
        fields |= {field: text or f"This is {kind} {number}.", "request_id": f"write-{number}"}
        answer = await self.call(method, token, **fields)
        self.acknowledged[kind].append(fields[field])
        if number % 5 == 0:
            assert await self.call(method, token, **fields) == answer
            self.sent_again += 1
        return answer

    async def file(self, title, **fields):
        fields |= {"project": "sample", "acceptance_criteria": ["Its file is there."]}
        return (await self.write("task", "CreateTask", "title", title, **fields)).task.id

    async def take_a_task(self):
        """The writer needs a task in progress to report on."""
        self._token = (await self.call("IssueToken", agent=WRITER)).secret
        await self.call("GetJournalStats", self._token)
        self.task = await self.file("Keep notes", team=WRITERS_CELL)
        await self.call("ClaimTask", self._token, task_id=self.task)
        await self.call("PlanTask", self._token, task_id=self.task, approach="Write.", sub_tasks=["Write."])
        await self.call("StartTask", self._token, task_id=self.task)

    def writes(self):
        """One function for each kind of write."""
        talk = {"channel": WRITERS_CHANNEL, "type": "MESSAGE_TYPE_TECHNICAL"}
        return [
            lambda: self.write("message", "SendMessage", "content", token=self._token, **talk),
            lambda: self.write("entry", "WriteEntry", "content", token=self._token),
            lambda: self.write("progress", "ReportProgress", "update", token=self._token, task_id=self.task),
        ]

    async def everything(self, method, field, **request):
        items, token = [], ""
        while True:
            page = await self.call(method, **request, page_size=200, page_token=token)
            items += getattr(page, field)
            if not (token := page.next_page_token):
                return items

    async def close(self):
        for person in self._people.values():
            await person.clients.close()
