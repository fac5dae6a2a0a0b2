"""HTTP to one forge: paging, conditional requests, rate limits, and errors that name their fix."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

lazy import httpx

from roboco_common.clock import Clock
from roboco_common.errors import Refused
from roboco_common.redaction import MARK, captured, clip
from roboco_project.git.remote import Unreachable

TIMEOUT_SECONDS = 30
MOST_PAGES = 100
REMEMBERED_ANSWERS = 200
LOG_BYTES = 100_000
# GitHub asks for at least a minute where it names no time.
SHORTEST_REST, LONGEST_REST = 60, 3600
SECONDS = re.compile(r"[0-9]{1,12}")


class RateLimited(Unreachable):
    def __init__(self, url: str, seconds: float) -> None:
        super().__init__("RATE_LIMITED", f"{url} limits RoboCo's calls: it asks for a pause of {seconds:.0f} s.")
        self.seconds = seconds


class Rejected(Refused):
    """The forge understood the call, and turned it down."""

    def __init__(self, url: str, status: int, words: str) -> None:
        fixes = {
            401: f"Give RoboCo a new token with `roboco forge connect {url}`.",
            403: "Give the token, or its account, the right to do that.",
            404: "Check the address, and that the token may see the repository.",
        }
        super().__init__("FORGE_REFUSED", f"{url} answered {status}: {words} {fixes.get(status, '')}".strip())
        self.status = status
        self.words = words


class Api:
    def __init__(self, url: str, base: str, token: str, headers: Mapping[str, str], clock: Clock) -> None:
        """`url` is the forge's address for people, and `base` that of its API."""
        self._url = url
        self._token = token
        self._clock = clock
        # httpx drops the Authorization header when a redirect leaves the host.
        self._client = httpx.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {token}", "User-Agent": "RoboCo", **headers},
            timeout=TIMEOUT_SECONDS,
            follow_redirects=True,
        )
        self._answers: dict[str, httpx.Response] = {}
        self._rests_until = clock.now()

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, path: str, **query: str | int) -> Any:
        return self._json(await self._get(path, query))

    async def all(self, path: str, key: str = "", **query: str | int) -> list[Any]:
        """Every page of a list. `key` names the list where it is wrapped in an object."""
        items: list[Any] = []
        for _ in range(MOST_PAGES):
            response = await self._get(path, query)
            page = self._json(response)
            items += (page[key] if key else page) or []
            if "next" not in response.links:
                return items
            # The query alone is taken: behind a proxy, a forge's links often name another host.
            query = dict(response.url.join(response.links["next"]["url"]).params)
        raise self._endless(path)

    async def counted(self, path: str, limit: int) -> list[Any]:
        """Every page of a list that has no links. The server may have a smaller page than `limit`."""
        items: list[Any] = []
        for number in range(1, MOST_PAGES + 1):
            if not (page := await self.get(path, limit=limit, page=number)):
                return items
            items += page
        raise self._endless(path)

    async def send(self, method: str, path: str, **body: Any) -> Any:
        async with self._open(method, path, json=body) as response:
            return self._json(response) if await response.aread() else None

    async def end_of_log(self, path: str) -> str:
        """Empty if the token may not read it, or it has expired."""
        end = b""
        with suppress(Rejected):
            async with self._open("GET", path) as response:
                async for chunk in response.aiter_bytes():
                    end = (end + chunk)[-LOG_BYTES:]
        return end.decode(errors="replace")

    async def _get(self, path: str, query: Mapping[str, str | int]) -> httpx.Response:
        """An unchanged answer does not count against GitHub's rate limit."""
        name = f"{path} {query}"
        known = self._answers.pop(name, None)
        headers = {"If-None-Match": known.headers["etag"]} if known else {}
        async with self._open("GET", path, params=query, headers=headers) as response:
            await response.aread()
        answer = known if known and response.status_code == 304 else response
        if "etag" in answer.headers:
            self._answers[name] = answer
            if len(self._answers) > REMEMBERED_ANSWERS:
                del self._answers[next(iter(self._answers))]
        return answer

    @asynccontextmanager
    async def _open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        if (left := (self._rests_until - self._clock.now()).total_seconds()) > 0:
            raise RateLimited(self._url, left)
        try:
            async with self._client.stream(method, path, **options) as response:
                if response.is_error:
                    await response.aread()
                    raise self._failure(response)
                if response.request.method != method:
                    raise Refused("FORGE_MOVED", f"{path} has moved on {self._url}. Update the project's URL.")
                yield response
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            raise Unreachable("FORGE_UNREACHABLE", f"Cannot reach {self._url}: {cause}") from None

    def _failure(self, response: httpx.Response) -> Refused:
        status, headers = response.status_code, response.headers
        words = response.reason_phrase
        with suppress(ValueError, AttributeError):
            body = response.json()
            words = " ".join(str(body[key]) for key in ("message", "error", "errors") if body.get(key)) or words
        words = clip(captured(words.replace(self._token, MARK)), 400)
        spent = headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (spent or "rate limit" in words.lower())):
            seconds: float = SHORTEST_REST
            if SECONDS.fullmatch(after := headers.get("retry-after", "")):
                seconds = int(after)
            elif spent and SECONDS.fullmatch(reset := headers.get("x-ratelimit-reset", "")):
                seconds = int(reset) - self._clock.now().timestamp()
            seconds = min(max(seconds, 1), LONGEST_REST)
            self._rests_until = self._clock.now() + timedelta(seconds=seconds)
            return RateLimited(self._url, seconds)
        if status >= 500:
            return Unreachable("FORGE_UNREACHABLE", f"Cannot reach {self._url}: it answered {status}, {words}")
        return Rejected(self._url, status, words)

    def _endless(self, path: str) -> Refused:
        return Refused("FORGE_REFUSED", f"{self._url} has over {MOST_PAGES} pages of {path}, which is too many.")

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise Rejected(self._url, response.status_code, "That is no answer of a forge's API.") from None
