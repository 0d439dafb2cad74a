# mkdir -p results && docker compose -f docker/compose.yaml run --rm --user "$(id -u):$(id -g)" gpu
services:
  gpu:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    volumes:
      - ../results:/results
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  cpu:
    profiles: [cpu]
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        MODE: cpu
    command: [cpu, /results, --size, "0.1"]
    volumes:
      - ../results:/results
