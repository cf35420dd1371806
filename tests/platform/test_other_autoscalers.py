"""The GCP file's types of node, and an autoscaler that hides its own."""

import pytest

from tests.platform.clusters import cloud, output_of
from tests.platform.test_autoscaling import sweep

pytestmark = pytest.mark.slow


def test_on_gcp_one_trial_gets_a_one_card_node_and_no_bundle_names_memory(dataset):
    with cloud("cluster-gcp.yaml") as gcp, gcp.from_zero() as kinds:
        output = output_of(sweep(gcp, dataset.location, "m", "--trials", 2, "--max-gpus", 1))
    assert "1 a100-single node" in output
    assert kinds == ["a100-single"]


def test_where_the_types_are_hidden_a_request_for_gpus_waits_for_a_node(dataset):
    with cloud("cluster.yaml", hidden=True) as site:
        site.set_quota(a100=0)
        options = "--trials", 1, "--gpus-per-trial", 1
        output = output_of(sweep(site, dataset.location, "m", *options, "--wait-minutes", 0.1), fails=True)
        assert "gave up after 0.1 minutes of waiting for a node with 1 GPU" in output
        assert "Max spot instance count exceeded" in output
        with site.from_zero() as kinds:
            output_of(sweep(site, dataset.location, "m", *options, "--resume"))
    assert kinds == ["a100"]
