# From the root of the repository:
#   docker build --build-context plugin=. -t flights:1.0 examples/flights
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

# Every task starts the plugin's runtime, so the image needs the plugin too.
COPY --from=plugin pyproject.toml setup.cfg README.md LICENSE /tmp/plugin/
COPY --from=plugin kedro_airflow_k8s /tmp/plugin/kedro_airflow_k8s
COPY --from=plugin templates /tmp/plugin/templates
RUN pip install --no-cache-dir /tmp/plugin

RUN useradd --uid 999 --gid 0 --create-home kedro
WORKDIR /home/kedro
COPY --chown=999:0 . .
RUN pip install --no-cache-dir --editable .

USER 999:0
CMD ["kedro", "run"]
