# zonelet under Docker Compose: docker compose --file deploy/compose.yaml up
# Then try `dig @127.0.0.1 -p 1053 app.10.0.0.1.nip.io`, and open http://127.0.0.1:8053/.
name: zonelet

services:
  zonelet:
    image: ${ZONELET_IMAGE:-zonelet:0.3.0}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      ZONELET_CONFIG: /zonelet.toml
    configs: [zonelet.toml]
    volumes:
      - ../zones:/zones:ro
    ports:
      - 127.0.0.1:1053:1053/udp
      - 127.0.0.1:1053:1053/tcp
      - 127.0.0.1:8053:8053/tcp
    healthcheck:
      test: [CMD, /zonelet, wait, 127.0.0.1.nip.io, --timeout=1s]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped

configs:
  zonelet.toml:
    content: |
      zone-files = ["zones"]
      records = ["*.test 127.0.0.1"]

      [admin]
      # Docker's proxy is not on the container's loopback. Only this host reaches the port.
      remote = true
