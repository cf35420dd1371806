# For `ray job submit --runtime-env jobs/runtime_env.yaml`, run from the repository's root.
# The libraries come from the cluster's own environment, and so do VISINFER_STORAGE and MLFLOW_TRACKING_URI.
working_dir: .
# Only code and YAML settings are uploaded, whatever data lie beside them. To Ray, "/*" also names the root itself.
excludes: ["/*", "!/.", "!/platform", "!/jobs", "!/search_spaces", "!/examples", "!/*.yaml", "!/*.yml", "!/*.py"]
env_vars:
  PYTHONPATH: platform
  # Time for a stage to close its MLflow runs after `ray job stop`.
  RAY_JOB_STOP_WAIT_TIME_S: "30"
