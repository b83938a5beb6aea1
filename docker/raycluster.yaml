# A cluster that scales with its sweeps, for KubeRay 1.6 or newer. Set the image and MLFLOW_TRACKING_URI.
# KubeRay makes the token, in a Secret with the cluster's name.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: passlab
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  headGroupSpec:
    # The operator strips the quotes and reads JSON, and undoes no backslashes. The shell needs the quotes.
    rayStartParams: {num-cpus: "0", resources: &no-tpu "'{\"TPU\": 0}'"}
    template:
      spec:
        securityContext: &user {runAsNonRoot: true, runAsUser: 1000}
        containers:
          - name: head
            image: &image passlab
            imagePullPolicy: IfNotPresent
            securityContext: &confined {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
            env:
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: sandboxes
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {resources: *no-tpu}
      template:
        spec:
          securityContext: *user
          containers:
            - name: worker
              image: *image
              imagePullPolicy: IfNotPresent
              securityContext: *confined
              resources:
                limits: {cpu: "16", memory: 16Gi}
