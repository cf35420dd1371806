"""A cloud for Ray's real autoscaler, whose machines are processes on loopback."""

import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

from ray._private.parameter import RayParams
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE


class Provider(FakeMultiNodeProvider):
    """Its folder has `quota.json`, the most nodes of each type that it will run, and gets a file for each launch."""

    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config | {"launch_multiple": True}, cluster_name)
        self._folder = Path(provider_config["folder"])
        self._nodes[FAKE_HEAD_NODE_ID]["tags"][TAG_RAY_USER_NODE_TYPE] = "head"

    def non_terminated_nodes(self, tag_filters):
        """A machine whose raylet has been killed is gone, as after pre-emption."""
        with self.lock:
            for name, entry in list(self._nodes.items()):
                if "node" in entry and entry["node"].all_processes["raylet"][0].process.poll() is not None:
                    self.terminate_node(name)
            return super().non_terminated_nodes(tag_filters)

    def _create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        kind = tags[TAG_RAY_USER_NODE_TYPE]
        with self.lock:
            running = self.non_terminated_nodes({TAG_RAY_USER_NODE_TYPE: kind})
            if len(running) >= json.loads((self._folder / "quota.json").read_text()).get(kind, 99):
                raise NodeLaunchException("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded", None)
            # In the head's folder, a node would unpack a job's files again from under its driver.
            own_disk = partial(RayParams, temp_dir=str(self._folder / str(self._next_node_id)))
            with patch("ray._private.parameter.RayParams", own_disk):
                super()._create_node_with_resources_and_labels(
                    node_config, tags, count, resources | {"object_store_memory": 10**8}, labels
                )
            name, entry = list(self._nodes.items())[-1]
            launch = {"kind": kind, "node": name[-8:], "pid": entry["node"].all_processes["raylet"][0].process.pid}
            with (self._folder / "launches.jsonl").open("a") as file:
                print(json.dumps(launch), file=file)
