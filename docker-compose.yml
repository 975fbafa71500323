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

volumes:
  data:
