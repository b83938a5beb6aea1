# One sweep on the cluster of raycluster.yaml. With --resume, applying it again continues the sweep.
# Add tune.storage_path=s3://BUCKET/FOLDER for checkpoints that outlive the head's pod.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: quickstart
spec:
  entrypoint: passlab run quickstart --name quickstart --resume
  clusterSelector:
    ray.io/cluster: passlab
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "60"
