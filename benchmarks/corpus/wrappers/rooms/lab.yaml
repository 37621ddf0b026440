helpers:
  api: {stub: true, openapi: openapi.yaml}
servers:
  rooms:
    stdio:
      # BUG holds an id of ../bugs.yaml. Without it, the server is healthy.
      command: node server.mts ${env.BUG:-}
      env:
        ROOMS_URL: ${helpers.api.url}
        ROOMS_TOKEN: made-up-rooms-token-7c41d9e2
