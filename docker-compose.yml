# The whole system on one machine: docker compose up
#
# The secrets after `:-` are public. Set your own in a .env file before anyone else can reach this.
name: hookrail

x-hookrail: &hookrail
  build: .
  environment:
    DATABASE_URL: postgres://hookrail:${POSTGRES_PASSWORD:-hookrail}@postgres:5432/hookrail
    AMQP_URL: amqp://hookrail:${RABBITMQ_PASSWORD:-hookrail}@rabbitmq:5672/%2f
    SHOP_SECRET: ${SHOP_SECRET:-whsec_ZXhhbXBsZS1zaG9wLXNlY3JldC1ub3QtZm9yLXVzZSE=}
    APP_SECRET: &app-secret ${APP_SECRET:-whsec_ZXhhbXBsZS1hcHAtc2VjcmV0LW5vdC1mb3ItdXNlISE=}
    HOOKRAIL_TOKEN: ${HOOKRAIL_TOKEN:-example-admin-token}
  volumes:
    # The folder, since a mounted file stays as it was when an editor replaces it.
    - ./deploy/compose:/etc/hookrail:ro
    - ./examples/events:/events:ro
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    migrate: { condition: service_completed_successfully }
    rabbitmq: { condition: service_healthy }

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

x-worker: &worker
  <<: *hookrail
  command: [worker]
  healthcheck:
    <<: *health
    test: [CMD, curl, -fsS, "http://localhost:9091/readyz"]

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: hookrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-hookrail}
      # The example application's database. Hookrail's is made by the first file below.
      POSTGRES_DB: app
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/compose/database.sql:/docker-entrypoint-initdb.d/1-hookrail.sql:ro
      - ./examples/receivers/schema.sql:/docker-entrypoint-initdb.d/2-app.sql:ro
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      <<: *health
      # Over TCP: the temporary server that runs those files answers on the socket.
      test: [CMD, pg_isready, --dbname, "postgres://hookrail@localhost:5432/hookrail"]

  rabbitmq:
    image: rabbitmq:4.3
    # The broker keeps its data under its host name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: hookrail
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-hookrail}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ./deploy/compose/enabled_plugins:/etc/rabbitmq/enabled_plugins:ro
    restart: unless-stopped
    healthcheck:
      <<: *health
      # Not rabbitmq-diagnostics: run as root during the first start, it writes a cookie that the broker cannot read.
      test: [CMD, bash, -c, ": </dev/tcp/localhost/5672"]

  migrate:
    <<: *hookrail
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  gateway:
    <<: *hookrail
    command: [gateway]
    ports:
      - 127.0.0.1:8080:8080 # providers
      - 127.0.0.1:9090:9090 # dashboard and operator API
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://localhost:9090/readyz"]

  worker-1: *worker
  worker-2: *worker

  app:
    build: examples/receivers/python
    command: [python, receiver.py]
    environment:
      DATABASE_URL: postgres://hookrail:${POSTGRES_PASSWORD:-hookrail}@postgres:5432/app
      APP_SECRET: *app-secret
      LISTEN: 0.0.0.0:3000
    init: true
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, ": </dev/tcp/localhost/3000"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9092:9090
    restart: unless-stopped
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-hookrail}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hookrail.json
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/hookrail.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/hookrail.yml:ro
      - ./deploy/grafana/hookrail.json:/etc/grafana/dashboards/hookrail.json:ro
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

volumes:
  postgres:
  rabbitmq:
  prometheus:
  grafana:
