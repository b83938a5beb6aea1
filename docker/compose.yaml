# A Ray head, any number of workers, and MLflow on PostgreSQL. docs/clusters.md says how to start it.
name: passlab

x-passlab: &passlab
  image: passlab
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray: &ray
  <<: *passlab
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
    MLFLOW_TRACKING_URI: http://mlflow:5000

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 3s
      retries: 20

  mlflow:
    <<: *passlab
    # Only this service builds the image that the head and the workers use too, since builds of one tag collide.
    build: {context: .., dockerfile: docker/Dockerfile}
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
      - --artifacts-destination=data/artifacts
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["artifacts:/home/passlab/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:5000/health"]
      interval: 5s
      retries: 30

  head:
    <<: *ray
    # It lends no cores, so that the driver has them. "TPU": 0 stops Ray from asking a metadata server about those.
    command: [ray, start, --block, --head, --num-cpus=0, --dashboard-host=0.0.0.0, '--resources={"TPU": 0}']
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["sweeps:/home/passlab/data"]
    depends_on:
      mlflow: {condition: service_healthy}

  worker:
    <<: *ray
    command: [ray, start, --block, "--address=head:6379", '--resources={"TPU": 0}']
    depends_on: [head]

volumes:
  artifacts:
  database:
  sweeps:
