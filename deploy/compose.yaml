# The full stack: one container for each service, on Apache Kafka. See docs/deployment.md.
name: roboco

x-settings: &settings
  ROBOCO_HOME: &home ${ROBOCO_HOME:-${HOME}/.roboco-stack}
  ROBOCO_HOST: 0.0.0.0
  ROBOCO_TLS: ${ROBOCO_TLS:-}
  ROBOCO_KAFKA: kafka:7430
  # A port must be published under the number that it has here.
  ROBOCO_ADDRESSES: >-
    {"gateway": "gateway:7420", "mcp": "mcp:7421", "task": "task:7422", "project": "project:7423",
    "journal": "journal:7424", "notification": "notification:7425", "messaging": "messaging:7426", "audit": "audit:7427",
    "orchestrator": "orchestrator:7428", "postgres": "postgres:7429", "kafka": "kafka:7430"}
  ROBOCO_LOG_FORMAT: json
  ROBOCO_TRACE_URL: http://127.0.0.1:16686/trace/{trace_id}
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces

# Both folders keep their path, so that a path means the same on the host and in every container.
x-home: &home-folder
  {type: bind, source: *home, target: *home, bind: {create_host_path: true}}
x-repositories: &repositories-folder
  type: bind
  source: &repositories ${STACK_REPOSITORIES:-${HOME}/roboco-repositories}
  target: *repositories
  bind: {create_host_path: true}

x-roboco: &roboco
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      UID: ${STACK_UID:-1000}
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *settings
  volumes: [*home-folder]
  logging: &logging
    driver: local

x-component: &component
  <<: *roboco
  depends_on:
    bootstrap: &completed {condition: service_completed_successfully}

# Bubblewrap makes a user namespace and mounts a new /proc, which Docker's default profiles forbid.
x-sandboxing: &sandboxing
  <<: *component
  security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

x-checked: &checked
  interval: 30s
  timeout: 15s
  start_period: 120s
  start_interval: 2s

services:
  # Docker makes a missing folder as root. This closes it to others and hands it over, unless it has files in it.
  folders:
    <<: *roboco
    command: [find, *home, *repositories, -maxdepth, "0", -empty, -user, root,
      -exec, chmod, "700", "{}", ";", -exec, chown, "roboco:", "{}", +]
    user: root
    cap_add: [CHOWN, DAC_READ_SEARCH]
    restart: "no"
    volumes: [*home-folder, *repositories-folder]
    labels: {roboco.docker-only: "true"}

  postgres:
    <<: *roboco
    command: [python, -P, -m, roboco_bootstrap.container, postgres, /var/lib/roboco]
    volumes: [*home-folder, "postgres:/var/lib/roboco"]
    shm_size: 256m
    # For `roboco backup` and `roboco doctor` on the host.
    ports: ["127.0.0.1:7429:7429"]
    depends_on: {folders: *completed}
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, postgres]

  kafka:
    <<: *roboco
    command: [python, -P, -m, roboco_bootstrap.container, kafka, /var/lib/roboco]
    volumes: [*home-folder, "kafka:/var/lib/roboco"]
    depends_on: {folders: *completed}
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, kafka]

  jaeger:
    image: jaegertracing/all-in-one:1.75.0
    environment: {MEMORY_MAX_TRACES: "20000"}
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped
    cap_drop: [ALL]
    logging: *logging
    labels: {roboco.docker-only: "true"}
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:14269/"]

  bootstrap:
    <<: *roboco
    command: [python, -P, -m, roboco_bootstrap.container, bootstrap]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  task:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, task]
    ports: ["127.0.0.1:7422:7422"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, task]

  project:
    <<: *sandboxing
    command: [python, -P, -m, roboco_bootstrap.host, project]
    ports: ["127.0.0.1:7423:7423"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, project]
    volumes: [*home-folder, *repositories-folder]

  journal:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, journal]
    ports: ["127.0.0.1:7424:7424"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, journal]

  notification:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, notification]
    ports: ["127.0.0.1:7425:7425"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, notification]

  messaging:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, messaging]
    ports: ["127.0.0.1:7426:7426"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, messaging]

  audit:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, audit]
    ports: ["127.0.0.1:7427:7427"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, audit]

  mcp:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, mcp]
    ports: ["127.0.0.1:7421:7421"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, mcp]

  gateway:
    <<: *component
    command: [python, -P, -m, roboco_bootstrap.host, gateway]
    ports: ["127.0.0.1:7420:7420"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, gateway]

  orchestrator:
    <<: *sandboxing
    command: [python, -P, -m, roboco_bootstrap.host, orchestrator]
    ports: ["127.0.0.1:7428:7428"]
    healthcheck:
      <<: *checked
      test: [CMD, python, -P, -m, roboco_bootstrap.container, check, orchestrator]
    environment:
      <<: *settings
      ANTHROPIC_API_KEY:
      CLAUDE_CODE_OAUTH_TOKEN:
      ANTHROPIC_BASE_URL:
    # It stops before these do, since it needs them to save its agents' work.
    depends_on:
      task: &started {condition: service_started}
      project: *started
      mcp: *started

volumes:
  postgres:
  kafka:
