"""What docker-compose.yml starts and publishes. No test here runs Docker."""

from pathlib import Path

import yaml

from betahat_service.settings import PREFIX, VARIABLES

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())[
    "services"
]


def with_dependencies(name):
    return {name}.union(*map(with_dependencies, SERVICES[name].get("depends_on", ())))


def test_the_default_is_one_container_and_the_proxy_brings_up_the_rest():
    assert [name for name, service in SERVICES.items() if "profiles" not in service] == ["betahat"]
    assert with_dependencies("proxy") == SERVICES.keys() - {"betahat"}


def test_only_the_api_is_published_and_only_on_loopback():
    assert {name: service["ports"] for name, service in SERVICES.items() if "ports" in service} == {
        "betahat": ["127.0.0.1:8000:8000"],
        "proxy": ["127.0.0.1:8080:8080"],
    }


def test_its_settings_exist():
    names = {name for service in SERVICES.values() for name in service.get("environment", ())}
    assert set() < {name for name in names if name.startswith(PREFIX)} <= VARIABLES
