"""The compose files, as Compose itself reads them."""

import json
from pathlib import Path

import pytest

from roboco_bootstrap.host import COMPONENTS
from roboco_bootstrap.stack import read_compose

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
async def services():
    environment = {"HOME": "/home/a user", "ANTHROPIC_API_KEY": "made-up-model-key"}
    return await read_compose([DEPLOY / "compose.yaml", DEPLOY / "replicas.yaml"], environment)


def those(services, condition):
    return {name for name, service in services.items() if condition(service)}


def test_every_component_has_two_containers_of_its_own(services):
    for name in COMPONENTS:
        assert those(
            services, lambda s, name=name: (s["command"] or [])[3:] == ["roboco_bootstrap.host", name]
        ) == {
            name,
            f"{name}-2",
        }


def test_each_port_is_published_on_loopback_under_the_number_that_the_containers_use(services):
    addresses = json.loads(services["bootstrap"]["environment"]["ROBOCO_ADDRESSES"]) | {"jaeger": "jaeger:16686"}
    published = {
        name: [(port["host_ip"], f"{name}:{port['published']}", f"{name}:{port['target']}") for port in ports]
        for name, service in services.items()
        if (ports := service.get("ports"))
    }

    del addresses["kafka"]
    assert published == {name: [("127.0.0.1", address, address)] for name, address in addresses.items()}


def test_only_the_orchestrator_gets_the_model_credential(services):
    assert those(services, lambda service: "made-up-model-key" in str(service)) == {
        "orchestrator",
        "orchestrator-2",
    }


def test_only_what_runs_a_sandbox_is_let_out_of_dockers_profiles(services):
    unconfined = those(services, lambda service: "unconfined" in str(service.get("security_opt")))

    assert unconfined == {"project", "project-2", "orchestrator", "orchestrator-2"}
    assert those(services, lambda service: "user" in service or "cap_add" in service) == {"folders"}
    assert those(services, lambda service: service["cap_drop"] != ["ALL"] or service.get("privileged")) == set()


def test_every_server_has_a_health_check(services):
    assert those(services, lambda service: "healthcheck" not in service) == {"folders", "bootstrap"}
