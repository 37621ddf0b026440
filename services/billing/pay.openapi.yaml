# The payment API that the billing server calls. The lab's stub `pay` answers from this description.
openapi: 3.1.0
info: {title: Payments, version: "1"}
paths:
  /charges:
    post:
      parameters: [$ref: "#/components/parameters/key"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount, currency]
              properties:
                amount: {type: integer, minimum: 1, description: In cents}
                currency: {enum: [usd, eur]}
      responses:
        201: {$ref: "#/components/responses/Made"}
        402: {description: The card was declined}
  /receipts:
    post:
      parameters: [$ref: "#/components/parameters/key"]
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [charge], properties: {charge: {type: string}}}
      responses:
        201: {$ref: "#/components/responses/Made"}
components:
  parameters:
    key: {name: Idempotency-Key, in: header, schema: {type: string}, description: A second try with it does nothing more}
  responses:
    Made:
      description: It was made
      content:
        application/json:
          schema: {type: object, required: [id], properties: {id: {type: string}}}
