# PROJECT=/path/to/project SOURCE=/path/to/images OWNER=$(id -u):$(id -g) docker compose up
# Neither server asks for a password, so their ports are open to this machine alone.
x-image: &image
  image: ststorm
  build: .
  init: true

x-in-project: &in-project
  <<: *image
  user: ${OWNER:-1000:1000}
  environment:
    HOME: /tmp
    USER: ststorm
    HF_HOME: /project/.state/huggingface
    MLFLOW_EXPERIMENT_NAME: ${EXPERIMENT:-ststorm}
    MLFLOW_TRACKING_URI: http://mlflow:5000
    PREFECT_API_URL: http://prefect:4200/api
  volumes:
    - ${PROJECT:?the folder that ststorm init made}:/project
    - ${SOURCE:?the folder that data.dvc records}:${SOURCE}:ro

x-worker: &worker
  <<: *in-project
  restart: unless-stopped
  stop_grace_period: 1m  # time to write a checkpoint
  depends_on:
    deploy: {condition: service_completed_successfully}
    mlflow: {condition: service_healthy}

services:
  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_HOME: /state
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/state"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      retries: 12

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --backend-store-uri sqlite:////state/mlflow.db --artifacts-destination /state/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/state"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"]
      interval: 10s
      retries: 12

  deploy:
    <<: *in-project
    command: ststorm deploy
    depends_on:
      prefect: {condition: service_healthy}

  cpu-worker:
    <<: *worker
    command: ststorm worker cpu

  gpu-worker:
    <<: *worker
    command: ststorm worker gpu
    shm_size: 2gb  # ranks talk through it
    deploy:  # remove this on a machine with no GPU
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  mlflow:
  prefect:
