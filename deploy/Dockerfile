# From the project's folder: docker build -f deploy/Dockerfile -t kellybot .
FROM python:3.14-slim-trixie AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE deploy/constraints.txt ./
COPY bot bot
COPY broker broker
COPY storage storage
COPY strategies strategies
RUN python -m venv /opt/kellybot \
    && /opt/kellybot/bin/pip install --no-cache-dir -c constraints.txt ".[postgres]"

FROM python:3.14-slim-trixie
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home kellybot \
    && install -d -o kellybot -g kellybot -m 700 /data
COPY --from=build /opt/kellybot /opt/kellybot
# All that is written goes to /data or /tmp, so the root can be read-only.
ENV PATH=/opt/kellybot/bin:$PATH \
    KELLYBOT_HOME=/data \
    CONFIGURATION_DIRECTORY=/config \
    KELLYBOT_HTTP_HOST=0.0.0.0 \
    NUMBA_CACHE_DIR=/data/cache/numba
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8377
HEALTHCHECK --interval=60s --timeout=10s --start-period=15m CMD ["kellybot", "health"]
ENTRYPOINT ["kellybot"]
CMD ["run"]
