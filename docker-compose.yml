services:
  betahat:
    build: .
    init: true  # reaps the fit processes of a server worker that died
    restart: unless-stopped
    stop_grace_period: 40s  # for the requests in flight
    env_file:
      - path: .env  # settings, such as BETAHAT_API_KEYS
        required: false
    ports:
      - "127.0.0.1:8000:8000"  # set a key before you publish it further
    volumes:
      - data:/data

volumes:
  data:
