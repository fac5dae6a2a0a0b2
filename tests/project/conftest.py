import os

import pytest

from roboco_bootstrap.programs import program
from roboco_common.home import Home
from roboco_common.sandbox import Sandbox
from roboco_project.git.remote import Remote
from roboco_project.git.repository import Recipe, Repository
from tests.support.team import repository


@pytest.fixture
def mirrored(tmp_path):
    """`await mirrored(files, **recipe)`: the git layer alone, on a new repository at `.remote.folder`."""

    async def make(files=None, environ=os.environ, confined=True, **recipe):
        source = await repository(tmp_path / "source", files)
        home = Home(tmp_path / "a home")
        sandbox = Sandbox(await program("bwrap") if confined else None, home, environ)
        made = Repository(home.path / "sample", Remote(str(source)), "main", Recipe(**recipe), sandbox)
        await made.sync()
        return made

    return make
