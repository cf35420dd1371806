"""What is asked of a cluster, on the cluster files' own types of node."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from devkit.inputs import ROOT
from visinfer.cluster.nodes import Kind, Nodes, nodes_of
from visinfer.cluster.slots import plan_slot
from visinfer.errors import VisinferError
from visinfer.runtime.request import Request

AWS, GCP = (yaml.safe_load((ROOT / name).read_text()) for name in ("cluster.yaml", "cluster-gcp.yaml"))


def nodes(config, *workers):
    types = config["available_node_types"]
    alive = [Kind("head", types["head"]["resources"]), *(Kind("worker", types[name]["resources"]) for name in workers)]
    return nodes_of(alive, config)


def rented(slot):
    return {kind.name: kind.count for kind in slot.rents}


@pytest.mark.parametrize(
    ("config", "asked", "trials", "at_once", "rents"),
    [
        (AWS, {}, 200, 8, {"a100": 1}),
        (AWS, {"gpus": 0.25}, 200, 32, {"a100": 1}),
        (AWS, {"gpus": 0.4}, 200, 16, {"a100": 1}),
        (AWS, {"max_gpus": 64}, 200, 64, {"a100": 8}),
        (AWS, {"max_gpus": 500}, 200, 64, {"a100": 8}),
        (AWS, {"max_gpus": 64}, 9, 8, {"a100": 1}),
        (AWS, {"max_gpus": 12}, 200, 8, {"a100": 1}),
        (AWS, {}, 2, 2, {"a100": 1}),
        (AWS, {"max_gpus": 0}, 4, 4, {}),
        (AWS, {"gpus": 0}, 500, 68, {"cpu": 4}),
        (GCP, {}, 200, 8, {"a100": 1}),
        (GCP, {}, 3, 3, {"a100-single": 3}),
        (GCP, {"max_gpus": 12}, 200, 8, {"a100": 1}),
    ],
)
def test_with_the_head_alone_it_rents_the_nodes_that_the_work_fills(config, asked, trials, at_once, rents):
    slot = plan_slot(nodes(config), Request(**asked), trials)
    assert (slot.count, rented(slot)) == (at_once, rents)
    assert ("accelerator_type:A100" in slot.bundle) == any("a100" in name for name in rents)


@given(
    st.sampled_from([AWS, GCP]), st.sampled_from([None, 0, 0.25, 0.3, 1, 2]), st.integers(2, 80), st.integers(1, 300)
)
def test_no_node_but_those_announced_could_take_the_work_and_cost_more(config, gpus, max_gpus, trials):
    cluster = nodes(config)
    slot = plan_slot(cluster, Request(gpus=gpus, max_gpus=max_gpus), trials)
    largest = max((kind.gpus for kind in slot.rents), default=0)
    assert 1 <= slot.count <= trials
    assert slot.count * slot.gpus <= max_gpus
    assert not [kind for kind in cluster.addable if kind.room(slot.bundle) and kind.gpus > largest]
    # A node cannot be rented in part.
    assert sum(kind.gpus * kind.count for kind in slot.rents) <= max(max_gpus, largest)


def test_nodes_that_are_up_are_used_before_any_is_rented():
    slot = plan_slot(nodes(GCP, "a100"), Request(max_gpus=12), 200)
    assert (slot.count, rented(slot)) == (8, {})
    assert rented(plan_slot(nodes(AWS, "a100"), Request(max_gpus=64), 200)) == {"a100": 7}


def test_work_on_cpus_stays_within_the_cpu_nodes_of_a_file_without_marks():
    types = {"head": {"resources": {"CPU": 2}}, "gpu": {"resources": {"CPU": 96, "GPU": 8}, "max_workers": 8}}
    config = {"available_node_types": types, "head_node_type": "head", "max_workers": 8}
    slot = plan_slot(nodes(config), Request(cpus=1, gpus=0), 100)
    assert (slot.count, rented(slot)) == (2, {})


def test_a_request_for_gpus_waits_where_types_are_hidden_and_fails_on_a_static_cluster():
    head = [Kind("head", {"CPU": 4})]
    assert plan_slot(nodes_of(head, {}), Request(gpus=1), 200).count == 8
    assert plan_slot(nodes_of(head, {}), Request(), 200).bundle == {"CPU": 1}
    for cluster in (Nodes(head), nodes(AWS)):
        with pytest.raises(VisinferError, match="no node can give a trial 1 H100 GPU"):
            plan_slot(cluster, Request(accelerator="H100"), 1)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"gpus": 1.5}, "whole number"),
        ({"gpus": -1}, "whole number"),
        ({"gpus": float("nan")}, "whole number"),
        ({"gpus": 2, "max_gpus": 1}, "--max-gpus must be at least 2"),
        ({"gpus": 0, "accelerator": "A100"}, "names a GPU"),
        ({"cpus": 0}, "1 or more"),
        ({"wait_minutes": 0}, "positive"),
    ],
)
def test_a_senseless_request_is_refused(asked, cause):
    with pytest.raises(VisinferError, match=cause):
        Request(**asked)
