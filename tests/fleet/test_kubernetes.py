"""The manifests fit Kubernetes' schemas, each other, and the programs that they start. No cluster is involved."""

import functools

import kubernetes_validate
import pytest
import yaml

from processes import HAPROXY, KUSTOMIZE, ROOT, output_of, run

FOLDER = ROOT / "docker/kubernetes"
GPUS = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "intel": "gpu.intel.com/i915"}
OLDEST_AND_NEWEST = ["1.27", "1.37"]


@functools.cache
def render(folder: str) -> list[dict]:
    return list(yaml.safe_load_all(output_of(KUSTOMIZE, "build", FOLDER / folder)))


def find(kind: str, name: str, folder: str = "base") -> dict:
    (found,) = (item for item in render(folder) if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return found


def pod_of(deployment: str, folder: str = "base") -> dict:
    return find("Deployment", deployment, folder)["spec"]["template"]


def container_of(deployment: str, folder: str = "base") -> dict:
    (container,) = pod_of(deployment, folder)["spec"]["containers"]
    return container


def server_settings(folder: str = "base") -> dict[str, str]:
    container = container_of("vkserve", folder)
    shared = find("ConfigMap", container["envFrom"][0]["configMapRef"]["name"], folder)["data"]
    return shared | {variable["name"]: variable["value"] for variable in container.get("env", [])}


@pytest.mark.parametrize("version", OLDEST_AND_NEWEST)
def test_every_object_fits_its_schema(version):
    distinct = {str(item): item for folder in ["base", *GPUS] for item in render(folder)}
    for item in distinct.values():
        assert kubernetes_validate.validate(item, version, strict=True) == version


def test_the_schemas_catch_a_misspelled_field():
    budget = find("PodDisruptionBudget", "vkserve") | {"spec": {"maxUnavailible": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(budget, OLDEST_AND_NEWEST[-1], strict=True)


@pytest.mark.parametrize(("deployment", "service"), [("vkserve", "vkserve-replicas"), ("vkserve-haproxy", "vkserve")])
def test_selectors_and_ports_lead_to_the_pods(deployment, service):
    labels, container = pod_of(deployment)["metadata"]["labels"], container_of(deployment)
    assert find("Service", service)["spec"]["selector"] == labels
    assert find("PodDisruptionBudget", deployment)["spec"]["selector"]["matchLabels"] == labels
    assert find("Deployment", deployment)["spec"]["selector"]["matchLabels"] == labels
    used = {port["targetPort"] for port in find("Service", service)["spec"]["ports"]}
    used |= {probe["httpGet"]["port"] for field, probe in container.items() if field.endswith("Probe")}
    assert used == {port["name"] for port in container["ports"]}


def test_the_grace_period_covers_the_pause_and_the_drain():
    _, pause = container_of("vkserve")["lifecycle"]["preStop"]["exec"]["command"]
    needed = int(pause) + int(server_settings()["VKSERVE_DRAIN_TIMEOUT"])
    assert pod_of("vkserve")["spec"]["terminationGracePeriodSeconds"] > needed


def test_the_adapter_provides_the_autoscalers_metrics():
    autoscaler = find("HorizontalPodAutoscaler", "vkserve")["spec"]
    rules = yaml.safe_load((FOLDER / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    assert {metric["pods"]["metric"]["name"] for metric in autoscaler["metrics"]} == {r["name"]["as"] for r in rules}
    target = find(autoscaler["scaleTargetRef"]["kind"], autoscaler["scaleTargetRef"]["name"])
    assert "replicas" not in target["spec"], "every apply would undo the autoscaler's choice"


def test_the_server_takes_the_pods_settings_and_answers_its_probes(fleet):
    replica = fleet.replica(env=server_settings())
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert replica.http.get(container_of("vkserve")[probe]["httpGet"]["path"]).status_code == 200
    assert "LLAMA_ARG_" not in replica.log.read_text(), "a warning about an unknown variable"
    documented = (ROOT / "docs/cli.md").read_text()
    assert all(f"`{name.removeprefix('LLAMA_ARG_')}`" in documented for name in server_settings())


@pytest.mark.parametrize("vendor", GPUS)
def test_a_gpu_overlay_asks_for_a_gpu_and_does_not_start_without(vkserve, fleet_model, vendor):
    assert container_of("vkserve", vendor)["resources"]["limits"] == {GPUS[vendor]: 1}
    without_drivers = server_settings(vendor) | {"VK_DRIVER_FILES": "/nonexistent"}
    result = run(vkserve, "-m", fleet_model, "--port", 0, env=without_drivers)
    assert result.returncode == 1 and "there is no usable GPU" in result.stderr.splitlines()[-1]


def test_haproxy_accepts_the_pods_files_arguments_and_variables(tmp_path):
    container = container_of("vkserve-haproxy")
    (volume,), (mount,) = pod_of("vkserve-haproxy")["spec"]["volumes"], container["volumeMounts"]
    for name, text in find("ConfigMap", volume["configMap"]["name"])["data"].items():
        (tmp_path / name).write_text(text)
    env = {
        item["name"]: item["value"].replace("$(NAMESPACE)", "default") for item in container["env"] if "value" in item
    }
    arguments = [argument.replace(mount["mountPath"], str(tmp_path)) for argument in container["args"]]
    output_of(HAPROXY, "-c", "-dW", *arguments, env=env | {"FLEET_NAMESERVER": "127.0.0.1:53"})

    service = find("Service", env["FLEET_REPLICAS"].partition(".")[0])["spec"]
    assert service["clusterIP"] == "None"
    assert env["FLEET_REPLICAS"].endswith(f":{container_of('vkserve')['ports'][0]['containerPort']}")
