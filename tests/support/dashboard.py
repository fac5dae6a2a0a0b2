"""The dashboard over HTTP, and in a real Chromium."""

import asyncio
import os
import shutil
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import httpx
from playwright.async_api import async_playwright

from roboco_bootstrap.children import locked, reserved_port
from roboco_bootstrap.host import hosting
from roboco_common.home import SERVICES, cache_folder

EVERYTHING = (*SERVICES, "gateway")
WIDE, NARROW = {"width": 1360, "height": 850}, {"width": 390, "height": 844}


def http_client(company, token=None):
    """With no token, a stranger."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.AsyncClient(
        base_url=company.endpoints.dashboard_url, headers=headers, timeout=60, trust_env=False
    )


async def login_link(company, path="/"):
    async with http_client(company, company.ceo.token) as http:
        return (await http.post("/api/login-links", json={"next": path})).json()["url"]


@asynccontextmanager
async def second_gateway(company, token=None, down=None):
    """A client of another gateway, for which nothing listens at the address of the service `down`."""
    with reserved_port() as port, reserved_port() as dead:
        grpc = company.endpoints.grpc | ({down: f"127.0.0.1:{dead}"} if down else {})
        company.home.write_endpoints(
            replace(company.endpoints, grpc=grpc, dashboard_url=f"http://127.0.0.1:{port}")
        )
        async with (
            hosting(["gateway"], company.home, company.settings, company.clock) as replica,
            http_client(replica, token) as http,
        ):
            yield http


class Html(HTMLParser):
    """A page's `text`, and its `elements` as (tag, attributes)."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(str(source))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def values_of(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


async def _run(*command):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-2, env=environment)
    output, _ = await process.communicate()
    assert process.returncode == 0, f"{' '.join(command)} failed: {output.decode()[-2000:]}"


def _on_path():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


async def _chromium_program(playwright):
    """The one on PATH, else Debian's package for root, else Playwright's own download."""
    async with locked(cache_folder() / "chromium.lock"):
        if not _on_path() and os.geteuid() == 0 and Path("/etc/debian_version").exists():
            await _run("apt-get", "update")
            await _run("apt-get", "install", "-y", "--no-install-recommends", "chromium", "fonts-dejavu-core")
        if not _on_path() and not Path(playwright.chromium.executable_path).exists():
            await _run(sys.executable, "-m", "playwright", "install", "--no-shell", "chromium")
    return _on_path() or playwright.chromium.executable_path


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        program = await _chromium_program(playwright)
        async with await playwright.chromium.launch(executable_path=program) as browser:
            yield browser
