openapi: 3.1.0
info: {title: Tracker, version: "1"}
paths:
  /tasks:
    get:
      parameters:
        - {name: cursor, in: query, schema: {type: string}}
        - {name: page_size, in: query, schema: {type: integer, minimum: 1, maximum: 50}}
        - {name: done, in: query, schema: {type: boolean}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: q, in: query, schema: {type: string, not: {pattern: "is:.* is:"}}}
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest]}}
      responses:
        200:
          description: A page of tasks
          content:
            application/json:
              schema:
                type: object
                required: [data, next_cursor]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Task"}}
                  next_cursor: {type: [string, "null"]}
    post:
      requestBody: {$ref: "#/components/requestBodies/Task"}
      responses:
        201: {$ref: "#/components/responses/Task"}
  /tasks/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      responses:
        200: {$ref: "#/components/responses/Task"}
    patch:
      requestBody: {$ref: "#/components/requestBodies/Task"}
      responses:
        200: {$ref: "#/components/responses/Task"}
        400:
          description: Refused
          content:
            application/json:
              schema: {type: object, properties: {error: {type: object, properties: {message: {type: string}}}}}
    delete:
      responses:
        204: {description: Removed}
  /tasks/{id}/comments:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      responses:
        200:
          description: All of them
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Comment"}}
    post:
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [text], properties: {text: {type: string}, sticky: {type: boolean}}}
      responses:
        201:
          description: The comment
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Comment"}
  /tasks/{id}/attachment:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      responses:
        200:
          description: A file of any kind
          content:
            application/octet-stream:
              schema: {type: string}
  /tasks/{id}/plan:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      responses:
        200:
          description: What is planned
          content:
            application/json:
              schema:
                type: object
                required: [start, zone, seats, budget]
                properties:
                  start: {type: string, format: date-time, description: In UTC}
                  zone: {type: string, enum: [Europe/Paris, Asia/Tokyo]}
                  seats: {type: integer}
                  budget: {type: integer, description: In thousandths of a dollar}
  /finishings:
    post:
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {ids: {type: array, items: {type: string}}}}
      responses:
        202:
          description: Those that could not be finished
          content:
            application/json:
              schema: {type: object, required: [failed], properties: {failed: {type: array, items: {type: string}}}}
  /people/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      responses:
        200:
          description: A person
          content:
            application/json:
              schema:
                type: object
                required: [id, name]
                properties: {id: {type: string}, name: {type: string}, feed_token: {type: string}}
  /tasks/{id}/announce:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      parameters: [{name: quietly, in: query, schema: {type: boolean}}]
      responses:
        200:
          description: Whether everyone was told
          content:
            application/json:
              schema: {type: object, required: [ok], properties: {ok: {type: boolean}}}
  /token:
    post:
      responses:
        200:
          description: A new token
          content:
            application/json:
              schema: {type: object, properties: {access_token: {type: string}}}
  /bounties:
    post:
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [cents], properties: {cents: {type: integer, description: In cents}}}
      responses:
        201:
          description: The bounty
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}, cents: {type: integer}}}
components:
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
  requestBodies:
    Task:
      content:
        application/json:
          schema:
            type: object
            properties:
              title: {type: string}
              notes: {type: [string, "null"]}
              done: {type: boolean}
              tags: {type: array, items: {type: string}}
              due: {type: string}
              rank: {type: number, description: 4 is the most urgent}
  responses:
    Task:
      description: The task
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Task"}
  schemas:
    Comment: {type: object, required: [id, text], properties: {id: {type: string}, text: {type: string}}}
    Task:
      type: object
      required: [id, title, done, owner_id, points]
      properties:
        id: {type: string}
        title: {type: string}
        notes: {type: [string, "null"]}
        done: {type: boolean}
        tags: {type: array, items: {type: string}}
        due: {type: [string, "null"], format: date-time}
        points: {type: integer}
        owner_id: {type: string}
