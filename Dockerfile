# One image for the pipeline, a worker or a server. PyTorch's wheels bring CUDA; the host brings the driver.
FROM python:3.14-slim-trixie AS build
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/ststorm
RUN pip install --no-cache-dir uv==0.14.1
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-cache --no-dev --all-extras --no-install-project
COPY . .
RUN uv sync --frozen --no-cache --no-dev --all-extras --no-editable

FROM python:3.14-slim-trixie
# g++ is for train.compile.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ststorm \
    && install -d --owner ststorm /project /secrets /state
COPY --from=build /opt/ststorm /opt/ststorm
# HOME and USER let it run as the project's owner, who has no account here.
ENV PATH=/opt/ststorm/bin:$PATH \
    HOME=/tmp \
    USER=ststorm \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 1000
WORKDIR /project
CMD ["ststorm", "run"]
