# Shoal and its dependencies on one machine, with ports on loopback only. See docs/deployment.md.
name: shoal

x-shoal: &shoal
  build: { context: ., dockerfile: deploy/Dockerfile }
  env_file: [{ path: .env, required: false }] # any SHOAL_ setting
  environment: &servers
    SHOAL_STORE: redis://redis:6379/0
    SHOAL_BROKERS: kafka:19092
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &rotated { driver: local }

x-probe: &probe { interval: 15s, timeout: 10s, retries: 4, start_period: 2m }

services:
  worker:
    <<: *shoal
    command: [worker]
    stop_grace_period: 45s # a graceful shutdown takes up to 30 s
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz')"]

  page:
    <<: *shoal
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *servers
      SHOAL_TOKEN: ${SHOAL_TOKEN:?put a secret for the page in .env, as docs/deployment.md shows}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  rebootstrap:
    <<: *shoal
    command: [bootstrap, --from-store, --every, "${REBOOTSTRAP_EVERY:-6h}"]

  # One-off jobs, such as `docker compose run --rm bootstrap tickets.csv`. The profile excludes them from `up`,
  # which would otherwise rebuild the live model from old files on every start.
  bootstrap: &job
    <<: *shoal
    profiles: [jobs]
    entrypoint: [shoal, bootstrap]
    restart: "no"
    working_dir: /corpus
    volumes: ["${CORPUS:-./shoal/demo/data}:/corpus:ro"]

  feed:
    <<: *job
    entrypoint: [shoal, feed]

  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,COMPOSE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,COMPOSE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,COMPOSE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: COMPOSE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # An auto-created topic would have one partition, so only one worker could consume it.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
    restart: unless-stopped
    logging: *rotated

  redis:
    image: redis:8.12.0-alpine
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory, "${REDIS_MEMORY:-4gb}"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"] # redis-cli also exits with 0 on a LOADING reply
    restart: unless-stopped
    logging: *rotated

  prometheus:
    image: prom/prometheus:v3.17.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]
    restart: unless-stopped
    logging: *rotated

  grafana:
    image: grafana/grafana:13.3.2
    environment:
      # Read-only and without accounts, so there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/shoal.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/shoal.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/shoal.yml:ro
      - ./deploy/grafana/shoal.json:/etc/grafana/dashboards/shoal.json:ro
    depends_on: [prometheus]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]
    restart: unless-stopped
    logging: *rotated

volumes:
  kafka:
  redis:
  prometheus:
