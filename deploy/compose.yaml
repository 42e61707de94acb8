# make secrets && docker compose -f deploy/compose.yaml up --build
name: pleat

x-pleat: &pleat
  build: ..
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 70s # More than shutdown_seconds.
  configs:
    - { source: settings, target: /etc/pleat.toml }
  environment:
    PLEAT_CONFIG: /etc/pleat.toml
    PGPASSWORD: ${POSTGRES_PASSWORD:?run `make secrets`}
    CHAT_TOKEN: ${CHAT_TOKEN:?}
    REVIEW_TOKEN: ${REVIEW_TOKEN:?}
    METRICS_TOKEN: ${METRICS_TOKEN:?}

x-service: &service
  <<: *pleat
  env_file:
    - { path: models.env, required: false }
  depends_on:
    postgres: { condition: service_healthy }

services:
  context:
    <<: *service
    command: [serve, context]
    ports: ["127.0.0.1:50051:50051"]

  distill:
    <<: *service
    command: [serve, distill]
    ports: ["127.0.0.1:50052:50052"]

  gateway:
    <<: *pleat
    command: [gateway]
    ports: ["127.0.0.1:8000:8000"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: pleat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since the server that sets a new database up answers only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pleat]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [metrics_token]
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/pleat.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/pleat.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/pleat.json:ro
    ports: ["127.0.0.1:3000:3000"]

configs:
  settings: { file: pleat.toml }

secrets:
  metrics_token: { environment: METRICS_TOKEN }

volumes:
  postgres:
  prometheus:
