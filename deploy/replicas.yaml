# A second replica of every service, both gateways and the orchestrator. Each answers to the name of the first,
# which keeps the published port:  docker compose -f compose.yaml -f replicas.yaml up

services:
  task-2:
    extends: {file: compose.yaml, service: task}
    ports: !reset []
    networks: {default: {aliases: [task]}}

  project-2:
    extends: {file: compose.yaml, service: project}
    ports: !reset []
    networks: {default: {aliases: [project]}}

  journal-2:
    extends: {file: compose.yaml, service: journal}
    ports: !reset []
    networks: {default: {aliases: [journal]}}

  notification-2:
    extends: {file: compose.yaml, service: notification}
    ports: !reset []
    networks: {default: {aliases: [notification]}}

  messaging-2:
    extends: {file: compose.yaml, service: messaging}
    ports: !reset []
    networks: {default: {aliases: [messaging]}}

  audit-2:
    extends: {file: compose.yaml, service: audit}
    ports: !reset []
    networks: {default: {aliases: [audit]}}

  orchestrator-2:
    extends: {file: compose.yaml, service: orchestrator}
    ports: !reset []
    networks: {default: {aliases: [orchestrator]}}

  mcp-2:
    extends: {file: compose.yaml, service: mcp}
    ports: !reset []
    networks: {default: {aliases: [mcp]}}

  gateway-2:
    extends: {file: compose.yaml, service: gateway}
    ports: !reset []
    networks: {default: {aliases: [gateway]}}
