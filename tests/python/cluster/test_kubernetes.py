"""The manifest has never been applied. This is all that is known about it."""

import subprocess

import kubernetes_validate
import pytest
import yaml

from support.cluster import EXAMPLES

FOLDER = EXAMPLES / "kubernetes"


def manifest():
    return list(yaml.safe_load_all((FOLDER / "linpack.yaml").read_text()))


@pytest.mark.parametrize("version", ["1.33", "1.37"])
def test_the_manifest_meets_the_schema(version):
    service, job = manifest()
    kubernetes_validate.validate(service, version, strict=True)
    kubernetes_validate.validate(job, version, strict=True)
    job["spec"]["template"]["spec"]["containers"][0]["argz"] = []
    with pytest.raises(kubernetes_validate.ValidationError, match="argz"):
        kubernetes_validate.validate(job, version, strict=True)


def test_its_parts_agree():
    service, job = manifest()
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    pods = int(container["env"][0]["value"])
    assert job["spec"]["completions"] == job["spec"]["parallelism"] == pods
    assert service["spec"]["selector"] == {"job-name": job["metadata"]["name"]}
    assert service["metadata"]["name"] == pod["subdomain"]
    host = f"{job['metadata']['name']}-$index.{pod['subdomain']}"
    assert host in (FOLDER / "start-pod").read_text()
    subprocess.run(["bash", "-n", FOLDER / "start-pod"], check=True)
