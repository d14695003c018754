# Caddy, two replicas and Redis. Secrets go in deploy/.env, and settings in deploy/config/.
# See docs/guides/deployment.md.
name: llm-stream-gateway

x-gateway: &gateway
  build: ..
  env_file: .env
  environment:
    GATEWAY_API_KEYS: ${GATEWAY_API_KEYS:?set it in deploy/.env}
    GATEWAY_CONFIG: /etc/gateway/gateway.toml
    GATEWAY__STREAMS__STORE: redis://:${REDIS_PASSWORD:?set it in deploy/.env}@redis:6379
    GATEWAY__SERVER__DRAIN_SECONDS: 120
  # The folder and not the file, or an editor's new copy would not be seen on a reload.
  volumes: [./config:/etc/gateway:ro]
  init: true # reaps what an MCP server's own children leave behind
  stop_grace_period: 130s # the drain, and time for the last writes
  depends_on:
    redis:
      condition: service_healthy
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp] # workers share their metrics here
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  proxy:
    image: caddy:2.11.2-alpine
    environment:
      GATEWAY_SITE: ${GATEWAY_SITE:-localhost}
      GATEWAY_REPLICAS: gateway-1:8080 gateway-2:8080
    ports: ["80:80", "443:443", "443:443/udp"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    depends_on: [gateway-1, gateway-2]
    restart: unless-stopped

  # Two services and not `replicas: 2`, so that they can be replaced one at a time.
  gateway-1: *gateway
  gateway-2: *gateway

  redis:
    image: redis:7.4-alpine
    # It holds usage totals, finished answers and approvals, which nothing could write again.
    # A crash of Redis loses a second of them.
    command: >-
      redis-server --dir /data --appendonly yes --save "" --requirepass ${REDIS_PASSWORD}
      --maxmemory 2gb --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 5s
    restart: unless-stopped

volumes:
  certificates:
  redis:
