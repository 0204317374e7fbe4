services:
  betahat:
    build: .
    init: true  # reaps the fit processes of a server worker that died
    restart: unless-stopped
    stop_grace_period: 40s  # the server drains for up to 30 s
    ports:
      # Set keys before publishing on another address, as with PUBLISH_ON=0.0.0.0:8000.
      - "${PUBLISH_ON:-127.0.0.1:8000}:8000"
    environment:
      - BETAHAT_API_KEYS
      - BETAHAT_PREDICT_KEYS
    volumes:
      - data:/data

volumes:
  data:
