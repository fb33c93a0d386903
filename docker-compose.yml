x-tracelens: &tracelens
  image: tracelens-server:local
  pull_policy: never
  # MindSpore's files can be read only by their owner: set TRACELENS_USER to that user's uid:gid.
  user: ${TRACELENS_USER:-10001}
  init: true
  restart: unless-stopped
  volumes:
    - ${TRACELENS_PROFILES:-./profiles}:/profiles:ro
    - data:/data

services:
  tracelens:
    <<: *tracelens
    # The other services use this image. Builds that give the same tag at once would collide.
    build: .
    ports:
      - 127.0.0.1:8080:8080
    environment:
      - TRACELENS_TOKEN
      - TRACELENS_READ_TOKEN
      - TRACELENS_SCHEDULER
    depends_on:
      scheduler:
        condition: service_started
        required: false

  # Dask runs whatever it is sent, so its ports are never published.
  scheduler:
    <<: *tracelens
    profiles: [cluster]
    entrypoint: [dask, scheduler, --port, "8786", --no-dashboard]
    command: []
    healthcheck:
      disable: true

  worker:
    <<: *tracelens
    profiles: [cluster]
    # By default Dask kills a one-thread worker at the machine's memory divided by its cores, which one load can exceed.
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-dashboard]
    command: []
    depends_on: [scheduler]
    deploy:
      replicas: 2
    healthcheck:
      disable: true

volumes:
  data:
