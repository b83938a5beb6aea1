"""The process that holds a private Ray instance. It prints the address, then waits to be killed."""

import signal
import sys

import ray

if __name__ == "__main__":
    ray.init(
        address="local",
        num_cpus=int(sys.argv[1]),
        resources={"TPU": 0},  # or Ray asks Google's metadata server whether there are any
        include_dashboard=False,
        log_to_driver=False,
    )
    print(ray.get_runtime_context().gcs_address, flush=True)
    signal.pause()
