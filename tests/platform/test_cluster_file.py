import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from botocore.session import Session
from botocore.validate import validate_parameters
from googleapiclient.discovery_cache import get_static_doc
from ray._private.runtime_env.packaging import create_package
from ray.autoscaler._private.aws import node_provider
from ray.autoscaler._private.util import prepare_config, validate_config

from devkit.inputs import ROOT

FILES = ["cluster.yaml", "cluster-gcp.yaml"]


def load(name):
    return prepare_config(yaml.safe_load((ROOT / name).read_text()))


def commands(config):
    return [line for key in config if key.endswith("commands") for line in config[key]]


@pytest.mark.parametrize("name", FILES)
def test_it_passes_rays_validation_and_keeps_its_services_private(name):
    validate_config(config := load(name))
    assert config["auth_mode"] == "token"
    assert not any(trap in " ".join(commands(config)) for trap in ("0.0.0.0", "ray-wheels/latest"))
    for kind in config["available_node_types"].values():
        assert {"SecurityGroupIds", "networkInterfaces"} & set(kind["node_config"])
    for script in commands(config):
        subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_aws_fields_are_those_of_the_call_that_rays_provider_makes():
    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in load("cluster.yaml")["available_node_types"].values():
        validate_parameters(kind["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)
        assert kind["node_config"]["InstanceType"] in shape.members["InstanceType"].enum


def test_gcp_fields_are_those_of_compute_engines_api():
    schemas = json.loads(get_static_doc("compute", "v1"))["schemas"]

    def check(value, schema):
        schema = schemas.get(schema.get("$ref"), schema)
        for key, each in value.items() if isinstance(value, dict) else ():
            check(each, schema["properties"][key])
        for each in value if isinstance(value, list) else ():
            check(each, schema["items"])
        assert "enum" not in schema or value in schema["enum"]

    for kind in load("cluster-gcp.yaml")["available_node_types"].values():
        check(kind["node_config"], schemas["Instance"])


@pytest.mark.parametrize("kind", ["cpu", "a100"])
def test_declared_resources_are_what_rays_provider_would_detect(kind, monkeypatch):
    """moto carries a copy of EC2's catalogue."""
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    monkeypatch.setattr(node_provider, "list_ec2_instances", lambda *_: list(INSTANCE_TYPES.values()))
    config = load("cluster.yaml")
    declared = config["available_node_types"][kind].pop("resources")
    declared.pop("cpu_only", None)
    detected = node_provider.AWSNodeProvider.fillout_available_node_types_resources(config)
    assert declared.items() <= detected["available_node_types"][kind]["resources"].items()


def test_neither_a_job_nor_ray_up_sends_data_from_the_repositorys_root(tmp_path):
    root = tmp_path / "clone"
    sent = ["jobs/sweep.py", "mine.yaml", "platform/visinfer/io/fits.py", "search_spaces/default.yaml"]
    for name in [*sent, "m87-data/part.parquet", "m87-data/source.yaml", "april6.uvfits", "slurm-7.out"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x")
    excludes = yaml.safe_load((ROOT / "jobs/runtime_env.yaml").read_text())["excludes"]
    create_package(str(root), tmp_path / "job.zip", include_gitignore=True, excludes=excludes)
    shutil.unpack_archive(tmp_path / "job.zip", tmp_path / "job")
    assert sorted(str(file.relative_to(tmp_path / "job")) for file in tmp_path.glob("job/**/*.*")) == sent
    for name in FILES:
        assert all((ROOT / source).exists() and ROOT / source != ROOT for source in load(name)["file_mounts"].values())


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_its_install_commands_work_in_a_clean_home_on_the_mounted_files_alone(name, tmp_path):
    """Those that need `sudo` are left out. Downloads are cached, since CUDA's are gigabytes."""
    config, home = yaml.safe_load((ROOT / name).read_text()), tmp_path / "home"
    for target, source in config["file_mounts"].items():
        place = home / target.removeprefix("~/")
        place.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, place)
    dropped = ("VIRTUAL_ENV", "VISINFER_", "MLFLOW_", "PYTHON", "UV_NO_SYNC")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
    environment |= {"HOME": str(home), "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv"))}

    def run(line):
        done = subprocess.run(["bash", "-c", line], cwd=home, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return done.stdout

    try:
        for line in config["setup_commands"]:
            if "sudo" not in line:
                run(line)
        provider = f"ray.autoscaler._private.{config['provider']['type']}.node_provider"
        code = f"import {provider}, nvidia.cudnn, psycopg, visinfer.search.space as s; print(s.built_in_spaces())"
        assert f"{home}/venv/" in run(f'. ~/.bashrc; python -c "{code}"')
        assert "bundled" in run(". ~/.bashrc; visinfer inspect bundled --no-gallery")
    finally:
        shutil.rmtree(home)
