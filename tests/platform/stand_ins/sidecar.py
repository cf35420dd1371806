"""`python sidecar.py ADDRESS CONFIG LOGS` autoscales a cluster from outside it, as KubeRay's container does."""

import logging
import sys

from ray.autoscaler.v2.instance_manager.config import FileConfigReader
from ray.autoscaler.v2.monitor import AutoscalerMonitor

if __name__ == "__main__":
    address, config, logs = sys.argv[1:]
    logging.getLogger("ray").addHandler(logging.FileHandler(f"{logs}/monitor.log"))
    AutoscalerMonitor(address, FileConfigReader(config), logs, "127.0.0.1").run()
