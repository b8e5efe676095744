# From the project's folder, beside .env: docker compose -f deploy/compose.yaml up -d --build
name: kellybot
services:
  kellybot:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    env_file: ../.env
    environment: # these win over .env, which may be written for the host
      KELLYBOT_HOME: /data
      KELLYBOT_HTTP_HOST: 0.0.0.0
      KELLYBOT_HTTP_PORT: "8377"
    ports:
      - "127.0.0.1:8377:8377"
    volumes:
      - data:/data
      - ../config:/config:ro # portfolios.toml, and the files that it names
    tmpfs:
      - /tmp
    read_only: true
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s
    logging:
      driver: local # rotates
volumes:
  data:
