helpers:
  api: {stub: true, openapi: openapi.yaml}
servers:
  recipes:
    stdio:
      # BUG holds an id of ../bugs.yaml. Without it, the server is healthy.
      command: python server.py ${env.BUG:-}
      env:
        RECIPES_URL: ${helpers.api.url}
        RECIPES_TOKEN: made-up-recipes-token-7c41d9e2
