services:
  betahat:
    build: .
    init: true  # reaps the fit processes of a server worker that died
    restart: unless-stopped
    stop_grace_period: 40s  # for the requests in flight
    ports:
      - "127.0.0.1:8000:8000"  # whoever reaches the port can fit, read and delete
    volumes:
      - data:/data

volumes:
  data:
