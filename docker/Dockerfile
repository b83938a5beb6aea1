# One image for every role: Ray's head and workers, and MLflow's server. Build it from the project's root:
#   docker build -f docker/Dockerfile -t passlab .
FROM python:3.14-slim-bookworm

# The current clang uses the system's headers and linker, and KubeRay's probes use wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends binutils libc6-dev libstdc++-12-dev wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 passlab

COPY . /opt/passlab
RUN pip install --no-cache-dir '/opt/passlab[cluster]'

ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    RAY_worker_niceness=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI= \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    MLFLOW_ENABLE_AI_GATEWAY=false \
    PASSLAB_HOME=/home/passlab/data

USER 1000
WORKDIR /home/passlab
# Without this file Ray queries cloud metadata addresses.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir data
RUN passlab doctor --install-all && rm -rf .cache/passlab/conda

CMD ["passlab", "--help"]
