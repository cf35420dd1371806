"""`ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/doctor.py ...`

Takes the arguments of `visinfer doctor`.
"""

import sys

from visinfer.cli.main import main

if __name__ == "__main__":
    main(["doctor", *sys.argv[1:]])
