# Caddy, two replicas and Redis. Keys and settings go in deploy/.env. See docs/deployment.md.
name: llm-stream-gateway

x-gateway: &gateway
  build: ..
  env_file: .env
  environment:
    GATEWAY_API_KEYS: ${GATEWAY_API_KEYS:?set it in deploy/.env}
    GATEWAY__STREAMS__STORE: redis://redis:6379
    GATEWAY__SERVER__DRAIN_SECONDS: 120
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
    # Nothing is saved: replicas write their streams again after a restart.
    command: [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  certificates:
