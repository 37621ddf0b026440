# One container per server and transport, all from one image. Set <SERVICE>_PORT to move a port.
# A stdio server is one container per connection: docker compose run --rm -T sentiment-stdio

x-hardened: &hardened
  image: wirelab-services
  pull_policy: never
  depends_on: [image]
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:size=16m"]
  init: true
  mem_limit: 512m
  pids_limit: 256
  stop_grace_period: 5s
  logging:
    driver: json-file
    options: {max-size: 5m}

x-stdio: &stdio
  <<: *hardened
  profiles: [stdio]
  stdin_open: true

x-http: &http
  <<: *hardened
  healthcheck:
    test: [CMD, bash, services/healthcheck.sh]
    interval: 10s
    timeout: 15s
    retries: 3
    start_period: 90s

x-toolbox-environment: &toolbox-environment
  WEATHER_API_KEY:
  SUMMARIZE_BASE_URL:
  SUMMARIZE_MODEL:
  SUMMARIZE_API_KEY:

# Tokens name the issuer as clients see it, but its keys are fetched over the Compose network.
x-helpdesk-environment: &helpdesk-environment
  HELPDESK_DB: /data/helpdesk.db
  ISSUER_URL: http://127.0.0.1:${ISSUER_PORT:-8190}
  JWKS_URL: http://issuer:8000/jwks.json

x-billing-database: &billing-database postgresql://billing:lab-only-not-a-secret@billing-db/billing

volumes:
  helpdesk:

services:
  # Never runs. The others depend on it, so the image is built once, whichever of them is started.
  image:
    image: wirelab-services
    build: services
    scale: 0

  issuer:
    <<: *http
    command: python -m services.issuer --host 0.0.0.0 --url http://127.0.0.1:${ISSUER_PORT:-8190}
    environment: {ALLOWED_HOSTS: issuer}
    ports: ["127.0.0.1:${ISSUER_PORT:-8190}:8000"]

  sentiment-stdio:
    <<: *stdio
    command: python -m services.sentiment --transport stdio
    network_mode: none

  sentiment-sse:
    <<: *http
    command: python -m services.sentiment --transport sse --host 0.0.0.0
    environment: {ALLOWED_HOSTS: sentiment-sse}
    ports: ["127.0.0.1:${SENTIMENT_SSE_PORT:-8101}:8000"]

  sentiment-http:
    <<: *http
    command: python -m services.sentiment --transport streamable-http --host 0.0.0.0
    environment: {ALLOWED_HOSTS: sentiment-http}
    ports: ["127.0.0.1:${SENTIMENT_HTTP_PORT:-8100}:8000"]

  toolbox-stdio:
    <<: *stdio
    command: python -m services.toolbox --transport stdio
    environment: *toolbox-environment

  toolbox-sse:
    <<: *http
    command: python -m services.toolbox --transport sse --host 0.0.0.0
    environment:
      <<: *toolbox-environment
      ALLOWED_HOSTS: toolbox-sse
    ports: ["127.0.0.1:${TOOLBOX_SSE_PORT:-8111}:8000"]

  toolbox-http:
    <<: *http
    command: python -m services.toolbox --transport streamable-http --host 0.0.0.0
    environment:
      <<: *toolbox-environment
      ALLOWED_HOSTS: toolbox-http
    ports: ["127.0.0.1:${TOOLBOX_HTTP_PORT:-8110}:8000"]

  showcase-stdio:
    <<: *stdio
    command: python -m services.showcase --transport stdio
    network_mode: none

  showcase-sse:
    <<: *http
    command: python -m services.showcase --transport sse --host 0.0.0.0
    environment: {ALLOWED_HOSTS: showcase-sse}
    ports: ["127.0.0.1:${SHOWCASE_SSE_PORT:-8121}:8000"]

  showcase-http:
    <<: *http
    command: python -m services.showcase --transport streamable-http --host 0.0.0.0
    environment: {ALLOWED_HOSTS: showcase-http}
    ports: ["127.0.0.1:${SHOWCASE_HTTP_PORT:-8120}:8000"]

  helpdesk-stdio:
    <<: *stdio
    command: python -m services.helpdesk --transport stdio
    network_mode: none
    environment: {HELPDESK_DB: /data/helpdesk.db}
    volumes: ["helpdesk:/data"]

  helpdesk-sse:
    <<: *http
    depends_on: [image, issuer]
    command: python -m services.helpdesk --transport sse --host 0.0.0.0
    environment:
      <<: *helpdesk-environment
      ALLOWED_HOSTS: helpdesk-sse
      PUBLIC_URLS: http://127.0.0.1:${HELPDESK_SSE_PORT:-8131},http://localhost:${HELPDESK_SSE_PORT:-8131},http://helpdesk-sse:8000
    volumes: ["helpdesk:/data"]
    ports: ["127.0.0.1:${HELPDESK_SSE_PORT:-8131}:8000"]

  helpdesk-http:
    <<: *http
    depends_on: [image, issuer]
    command: python -m services.helpdesk --transport streamable-http --host 0.0.0.0
    environment:
      <<: *helpdesk-environment
      ALLOWED_HOSTS: helpdesk-http
      PUBLIC_URLS: http://127.0.0.1:${HELPDESK_HTTP_PORT:-8130},http://localhost:${HELPDESK_HTTP_PORT:-8130},http://helpdesk-http:8000
    volumes: ["helpdesk:/data"]
    ports: ["127.0.0.1:${HELPDESK_HTTP_PORT:-8130}:8000"]

  # Its data is in memory, and goes with the container.
  billing-db:
    <<: *hardened
    profiles: [billing]
    image: postgres:15
    pull_policy: missing
    depends_on: []
    # By default it keeps up to 1 GB of write-ahead log, which in memory would pass the container's limit.
    command: postgres -c max_wal_size=64MB -c min_wal_size=32MB
    user: "999:999"
    tmpfs: ["/tmp:size=16m", "/var/run/postgresql:uid=999", "/var/lib/postgresql/data:uid=999,mode=700"]
    environment:
      POSTGRES_USER: billing
      POSTGRES_PASSWORD: lab-only-not-a-secret
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, billing]
      interval: 2s
      start_period: 90s

  billing-http:
    <<: *http
    profiles: [billing]
    depends_on:
      image: {condition: service_started}
      billing-db: {condition: service_healthy}
    command: python -m services.billing --transport streamable-http --host 0.0.0.0
    environment:
      ALLOWED_HOSTS: billing-http
      DATABASE: *billing-database
      PAY_URL:  # the lab gives the stub's address
    ports: ["127.0.0.1:${BILLING_HTTP_PORT:-8150}:8000"]

  billing-sql:
    <<: *stdio
    command: python -m services.billing.sql
    environment:
      DATABASE: *billing-database

  broken-stdio:
    <<: *stdio
    command: python -m services.broken --transport stdio
    environment:
      BROKEN_FAULTS:

  broken-sse:
    <<: *http
    profiles: [broken]
    command: python -m services.broken --transport sse --host 0.0.0.0
    environment:
      ALLOWED_HOSTS: broken-sse
      BROKEN_FAULTS:
    ports: ["127.0.0.1:${BROKEN_SSE_PORT:-8141}:8000"]

  broken-http:
    <<: *http
    profiles: [broken]
    command: python -m services.broken --transport streamable-http --host 0.0.0.0
    environment:
      ALLOWED_HOSTS: broken-http
      BROKEN_FAULTS:
    ports: ["127.0.0.1:${BROKEN_HTTP_PORT:-8140}:8000"]

  # The rest runs Wirelab itself, built from its checkout, so `wirelab init --demo` leaves it out.

  # docker compose --profile playground up --build --wait
  playground:
    <<: *hardened
    profiles: [playground]
    image: wirelab-playground
    build: {context: ., args: {EXTRAS: playground}}
    depends_on:
      [sentiment-sse, sentiment-http, toolbox-sse, toolbox-http, showcase-sse, showcase-http, helpdesk-sse, helpdesk-http]
    command: playground --host 0.0.0.0 --port 8000 --no-browser
    mem_limit: 1g
    env_file: [{path: .env, required: false}]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/_stcore/health')"]
      interval: 10s
      timeout: 15s
      start_period: 90s
    ports: ["127.0.0.1:${PLAYGROUND_PORT:-8501}:8000"]

  # docker compose --profile load up --build --scale load-worker=4 load-master load-worker
  load-master:
    <<: *hardened
    profiles: [load]
    image: wirelab-load
    build: {context: ., args: {EXTRAS: load}}
    depends_on:
      sentiment-sse: {condition: service_healthy}
      sentiment-http: {condition: service_healthy}
    entrypoint: [locust, -f, loadtest/locustfile.py]
    command: --master --web-host 0.0.0.0 --web-port 8000
    environment:
      LOCUST_SCENARIO:
      LOCUST_HOST:
      LOCUST_TRANSPORT:
      LOCUST_PROTOCOL:
      LOCUST_IDENTITY:
      LOCUST_HEADLESS:
      LOCUST_EXPECT_WORKERS:
      LOCUST_USERS:
      LOCUST_SPAWN_RATE:
      LOCUST_RUN_TIME:
    ports: ["127.0.0.1:${LOCUST_PORT:-8089}:8000"]

  load-worker:
    <<: *hardened
    profiles: [load]
    image: wirelab-load
    depends_on: [load-master]
    entrypoint: [locust, -f, loadtest/locustfile.py]
    command: --worker --master-host load-master
    ulimits: {nofile: 10000}
