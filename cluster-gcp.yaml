# A head with autoscaling CPU and A100 workers, on GCP. Replace each value that holds CHANGE-ME; docs/clusters.md says how.
cluster_name: visinfer
auth_mode: token
max_workers: 12
upscaling_speed: 4
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: CHANGE-ME
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# Ray detects nothing on GCP, so `resources` must match each machine type. Work on CPUs asks for `cpu_only`, so that it
# can never start a GPU node, and work for fewer than 8 cards asks for `small`.
head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 4, cpu_only: 1}
    node_config:
      machineType: n2-standard-8
      disks:
        - boot: true
          autoDelete: true
          initializeParams: {diskSizeGb: 200, sourceImage: projects/CHANGE-ME/global/images/family/CHANGE-ME}
      networkInterfaces:
        - subnetwork: projects/CHANGE-ME/regions/us-central1/subnetworks/CHANGE-ME
          accessConfigs: [{type: ONE_TO_ONE_NAT}]
      serviceAccounts:
        - email: ray-autoscaler-sa-v1@CHANGE-ME.iam.gserviceaccount.com
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16, cpu_only: 1}
    node_config:
      machineType: n2-standard-16
      disks:
        - boot: true
          autoDelete: true
          initializeParams: {diskSizeGb: 200, sourceImage: projects/CHANGE-ME/global/images/family/CHANGE-ME}
      networkInterfaces:
        - subnetwork: projects/CHANGE-ME/regions/us-central1/subnetworks/CHANGE-ME
          accessConfigs: [{type: ONE_TO_ONE_NAT}]
      serviceAccounts:
        - email: CHANGE-ME-worker@CHANGE-ME.iam.gserviceaccount.com
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]
      scheduling: {provisioningModel: SPOT, onHostMaintenance: TERMINATE, instanceTerminationAction: DELETE}
  a100-single:
    min_workers: 0
    max_workers: 7
    resources: {CPU: 12, GPU: 1, "accelerator_type:A100": 1, small: 1}
    node_config:
      machineType: a2-highgpu-1g
      disks:
        - boot: true
          autoDelete: true
          initializeParams: {diskSizeGb: 200, sourceImage: projects/CHANGE-ME/global/images/family/CHANGE-ME}
      networkInterfaces:
        - subnetwork: projects/CHANGE-ME/regions/us-central1/subnetworks/CHANGE-ME
          accessConfigs: [{type: ONE_TO_ONE_NAT}]
      serviceAccounts:
        - email: CHANGE-ME-worker@CHANGE-ME.iam.gserviceaccount.com
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]
      scheduling: {provisioningModel: SPOT, onHostMaintenance: TERMINATE, instanceTerminationAction: DELETE}
  a100:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 96, GPU: 8, "accelerator_type:A100": 1}
    node_config:
      machineType: a2-highgpu-8g
      disks:
        - boot: true
          autoDelete: true
          initializeParams: {diskSizeGb: 500, sourceImage: projects/CHANGE-ME/global/images/family/CHANGE-ME}
      networkInterfaces:
        - subnetwork: projects/CHANGE-ME/regions/us-central1/subnetworks/CHANGE-ME
          accessConfigs: [{type: ONE_TO_ONE_NAT}]
      serviceAccounts:
        - email: CHANGE-ME-worker@CHANGE-ME.iam.gserviceaccount.com
          scopes: ["https://www.googleapis.com/auth/cloud-platform"]
      scheduling: {provisioningModel: SPOT, onHostMaintenance: TERMINATE, instanceTerminationAction: DELETE}

# `ray up` hashes and copies all that is mounted, so this is the code alone. Its warning about files is for Docker.
file_mounts:
  ~/visinfer/platform: platform
  ~/visinfer/search_spaces: search_spaces
  ~/visinfer/pyproject.toml: pyproject.toml
  ~/visinfer/constraints.txt: constraints.txt
  ~/visinfer/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  # On first boot, cloud-init and unattended upgrades hold apt's locks.
  - sudo cloud-init status --wait > /dev/null || true
  - sudo apt-get update -qq && sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv nfs-common
  - python3 -m venv ~/.uv && ~/.uv/bin/pip install -q uv==0.14.0
  - cd ~/visinfer && ~/.uv/bin/uv venv -q --allow-existing --python 3.11 ~/venv
  - cd ~/visinfer && ~/.uv/bin/uv pip install -q --python ~/venv -c constraints.txt --reinstall-package visinfer ".[gpu,gcp,postgres]"
  - >-
    echo 'export PATH=~/venv/bin:$PATH VISINFER_STORAGE=gs://CHANGE-ME/visinfer MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false' > ~/visinfer.env
  - grep -qs visinfer.env ~/.bashrc || { echo >> ~/.bashrc && sed -i '1i . ~/visinfer.env' ~/.bashrc; }

head_setup_commands:
  # MLflow's database lives on Filestore and its artifacts in the bucket, so both outlive the cluster.
  - sudo mkdir -p /mnt/store
  - mountpoint -q /mnt/store || sudo mount -t nfs -o hard CHANGE-ME-filestore-address:/CHANGE-ME-share /mnt/store
  - sudo install -d -o ubuntu /mnt/store/mlflow

worker_setup_commands: []

head_start_ray_commands:
  # Only job drivers talk to MLflow, and they run on the head, so it listens on loopback. The lock keeps a second
  # cluster's server away from the same SQLite file.
  - >-
    . ~/visinfer.env; curl -fs http://127.0.0.1:5000/health || (setsid nohup flock --verbose -n /mnt/store/mlflow/server.lock
    mlflow server --host 127.0.0.1 --port 5000 --workers 1 --backend-store-uri sqlite:////mnt/store/mlflow/mlflow.db
    --artifacts-destination $VISINFER_STORAGE/artifacts > ~/mlflow.log 2>&1 < /dev/null &)
  - curl -fs --retry 60 --retry-delay 2 --retry-connrefused http://127.0.0.1:5000/health || { tail ~/mlflow.log; false; }
  - ray stop
  - >-
    . ~/visinfer.env; ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076
    --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - . ~/visinfer.env; ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
