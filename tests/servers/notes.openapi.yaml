openapi: 3.0.3
info: {title: Notes, version: "1"}
servers: [{url: "https://notes.example/v1"}]
paths:
  /notes:
    get:
      parameters:
        - {name: page_size, in: query, schema: {type: integer, maximum: 50}}
        - {name: cursor, in: query, schema: {type: string}}
        - {name: state, in: query, schema: {type: string, enum: [open, done]}}
      responses:
        200:
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [data, next_cursor]
                properties:
                  data: {type: array, items: {$ref: "#/components/schemas/Note"}}
                  next_cursor: {type: string, nullable: true}
                  total: {type: integer}
    post:
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [title], properties: {title: {type: string}, state: {enum: [open, done]}}}
      responses:
        201: {$ref: "#/components/responses/Note"}
  /notes/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      responses:
        200: {$ref: "#/components/responses/Note"}
    patch:
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {title: {type: string}, state: {enum: [open, done]}}}
      responses:
        200: {$ref: "#/components/responses/Note"}
    delete:
      responses:
        204: {description: Gone}
components:
  responses:
    Note:
      description: A note
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Note"}
  schemas:
    Note:
      type: object
      required: [id, title, state]
      properties:
        id: {type: string, pattern: "^nt_[a-z0-9]+$"}
        title: {type: string}
        state: {type: string, enum: [open, done]}
        due: {type: string, format: date, nullable: true}
        parent: {$ref: "#/components/schemas/Note"}
