x-replica: &replica
  profiles: [cluster]
  build: .
  image: gbdt-service
  environment:
    GBDT_API_KEYS: ${GBDT_API_KEYS:-}
    GBDT_PREDICT_KEYS: ${GBDT_PREDICT_KEYS:-}
    GBDT_ALLOWED_HOSTS: ${GBDT_ALLOWED_HOSTS:-localhost}
    GBDT_WORKERS: ${GBDT_WORKERS:-1}
    GBDT_DATABASE_URL: postgresql://gbdt@postgres/gbdt
    PGPASSWORD: ${POSTGRES_PASSWORD:-gbdt}  # not in the URL, where a character like @ has a meaning
    GBDT_DASK_SCHEDULER: tcp://scheduler:8786
    GBDT_SOURCE_ROOT: /sources
  volumes:
    - cluster-data:/data
  depends_on:
    postgres: {condition: service_healthy}
    worker: {condition: service_started}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

x-dask: &dask
  profiles: [cluster]
  build: .
  image: gbdt-service
  healthcheck: {disable: true}  # the image's own asks the web service
  init: true
  restart: unless-stopped

services:
  gbdt:
    build: .
    image: gbdt-service
    ports:
      - "127.0.0.1:8000:8000"  # set GBDT_API_KEYS before you publish it more widely
    environment:
      GBDT_API_KEYS: ${GBDT_API_KEYS:-}
      GBDT_PREDICT_KEYS: ${GBDT_PREDICT_KEYS:-}
      GBDT_ALLOWED_HOSTS: ${GBDT_ALLOWED_HOSTS:-localhost}
      GBDT_WORKERS: ${GBDT_WORKERS:-1}
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 30s  # longer than GBDT_DRAIN_SECONDS

  # The profile `cluster`. Only the replicas are published: Dask runs whatever it is sent.
  replica-1:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8002:8000"]

  postgres:
    profiles: [cluster]
    image: postgres:17
    environment:
      POSTGRES_USER: gbdt
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-gbdt}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gbdt]
      interval: 2s
      retries: 30
    restart: unless-stopped

  scheduler:
    <<: *dask
    command: [dask, scheduler, --port, "8786", --no-dashboard]

  worker:
    <<: *dask
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "${GBDT_WORKER_THREADS:-1}", --no-dashboard]
    volumes:
      - ${GBDT_SOURCES:-./examples}:/sources:ro
    depends_on: [scheduler]
    deploy: {replicas: 2}

volumes:
  data:
  cluster-data:
  postgres:
