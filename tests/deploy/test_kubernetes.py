import kubernetes_validate
import pytest

from tests.deploy.files import DEPLOY_DIRECTORY, read_kustomization, read_manifests, read_pod_templates

KUBERNETES_VERSION = "1.33"


def get_manifest_name(manifest):
    return f"{manifest['kind']}/{manifest['metadata']['name']}"


@pytest.mark.parametrize("manifest", read_manifests(), ids=get_manifest_name)
def test_schema_accepts_manifest_and_rejects_unknown_field(manifest):
    assert kubernetes_validate.validate(manifest, KUBERNETES_VERSION, strict=True) == KUBERNETES_VERSION
    with pytest.raises(kubernetes_validate.ValidationError, match="replicaz"):
        kubernetes_validate.validate(
            manifest | {"spec": manifest["spec"] | {"replicaz": 1}}, KUBERNETES_VERSION, True
        )


def test_kustomization_lists_every_manifest():
    file_names = {path.name for path in (DEPLOY_DIRECTORY / "kubernetes").iterdir()}
    assert file_names == {"kustomization.yaml", *read_kustomization()["resources"]}


def test_each_selector_matches_exactly_one_pod_template():
    for manifest in read_manifests():
        if selector := manifest["spec"].get("selector"):
            selector_labels = selector.get("matchLabels", selector).items()
            assert (
                sum(selector_labels <= pod["metadata"]["labels"].items() for pod in read_pod_templates()) == 1
            ), get_manifest_name(manifest)


def test_pods_are_unprivileged_have_memory_limits_and_probe_their_ports():
    for pod in read_pod_templates():
        [container] = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert pod["spec"]["enableServiceLinks"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
        probed_ports = {value["httpGet"]["port"] for key, value in container.items() if key.endswith("Probe")}
        assert probed_ports == {port["name"] for port in container.get("ports", [])}
