"""No engine or cluster runs here, so the files are read by the real tools and by Pleat."""

import asyncio
import json
import sys

import kubernetes_validate
import pytest
import yaml

from demo.cache import installed
from tests.support.programs import ROOT, run

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]
SECRETS = {
    name: f"{name}-of-some-length"
    for name in ("CHAT_TOKEN", "REVIEW_TOKEN", "METRICS_TOKEN", "POSTGRES_PASSWORD")
} | {"GRAFANA_PASSWORD": "another"}


async def settings_of(service, variables):
    config = ("--config", ROOT / "deploy/pleat.toml")
    command = (sys.executable, "-m", "pleat_cli", "serve", service, *config, "--check")
    return json.loads(await run(*command, env=variables))


async def test_compose_gives_each_service_what_it_needs():
    folder = await asyncio.to_thread(installed, "docker-compose")
    command = (folder / "docker-compose", "-f", "deploy/compose.yaml", "config", "--format=json")
    services = json.loads(await run(*command, env=SECRETS))["services"]
    for name in "context", "distill":
        settings = await settings_of(services[name]["command"][1], services[name]["environment"])
        (port,) = services[name]["ports"]
        assert settings[name]["listen"] == f"0.0.0.0:{port['target']}"
        assert settings["gateway"][f"{name}_address"] == f"{name}:{port['target']}"
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        mounted = [v["source"] for v in service.get("volumes", ()) if v["type"] == "bind"]
        assert all((ROOT / source).exists() for source in mounted)


async def test_the_kubernetes_manifests_are_valid_and_probe_the_right_ports():
    folder = await asyncio.to_thread(installed, "kubernetes-client")
    objects = list(yaml.safe_load_all(await run(folder / "kubectl", "kustomize", "deploy")))
    for each in objects:
        kubernetes_validate.validate(each, "1.33", strict=True)
    pods = [each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment"]
    assert len(pods) == 2
    for pod in pods:
        (container,) = pod["containers"]
        name = container["args"][1]
        settings = await settings_of(name, SECRETS)
        probed = {value["grpc"]["port"] for key, value in container.items() if "Probe" in key}
        assert [f"0.0.0.0:{port}" for port in probed] == [settings[name]["listen"]]
        assert pod["terminationGracePeriodSeconds"] > settings["shutdown_seconds"]
