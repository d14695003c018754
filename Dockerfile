FROM python:3.13-slim-trixie AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/gateway \
    && pip --python /opt/gateway/bin/python install --no-cache-dir \
        --constraint constraints.txt '.[bedrock,mcp,otel,redis,vertex]'

FROM base
COPY --from=build /opt/gateway /opt/gateway
ENV PATH=/opt/gateway/bin:$PATH \
    GATEWAY_DATA_DIR=/data \
    GATEWAY_HOST=0.0.0.0 \
    GATEWAY_HTTP_PORT=8080
# A volume that is mounted here takes this owner, and keeps the store when the container goes.
RUN install -d -m 700 -o 10001 -g 10001 /data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8080
# Not /readyz, which also fails while Redis is away: a restart would not bring Redis back.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s CMD ["python", "-c", \
    "import http.client, os, sys; \
    gateway = http.client.HTTPConnection('127.0.0.1', int(os.environ['GATEWAY_HTTP_PORT'])); \
    gateway.request('GET', '/healthz'); \
    sys.exit(gateway.getresponse().status != 200)"]
# No shell in between, so SIGTERM reaches the server and starts its drain.
ENTRYPOINT ["gateway"]
CMD ["serve"]
