openapi: 3.0.3
info:
  title: Recipe API
  version: 1.0.0
servers:
  - {url: https://recipes.example.com}
security:
  - {token: []}
paths:
  /recipes:
    get:
      operationId: searchRecipes
      summary: Find recipes.
      parameters:
        - name: q
          in: query
          description: Words in the title or the ingredients.
          schema: {type: string, minLength: 1, maxLength: 200}
        - name: tag
          in: query
          description: Only recipes with this tag.
          schema: {type: string, minLength: 1, maxLength: 200}
        - {$ref: '#/components/parameters/Limit'}
        - {$ref: '#/components/parameters/Cursor'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/RecipePage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    post:
      operationId: createRecipe
      summary: Add a recipe.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewRecipe'}}}
      responses:
        '201':
          description: The new recipe.
          content: {application/json: {schema: {$ref: '#/components/schemas/Recipe'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /recipes/{recipe_id}:
    parameters:
      - name: recipe_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getRecipe
      summary: Get a recipe.
      parameters:
        - name: expand
          in: query
          description: Adds that part to the answer.
          schema: {type: string, enum: [history]}
      responses:
        '200':
          description: The recipe.
          content: {application/json: {schema: {$ref: '#/components/schemas/Recipe'}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    put:
      operationId: replaceRecipe
      summary: Replace a recipe. A field that is left out is cleared.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Replacement'}}}
      responses:
        '200':
          description: The recipe.
          content: {application/json: {schema: {$ref: '#/components/schemas/Recipe'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    delete:
      operationId: deleteRecipe
      summary: Delete a recipe and its comments.
      responses:
        '204': {description: Deleted.}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /recipes/{recipe_id}/photo:
    parameters:
      - name: recipe_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getPhoto
      summary: Download a recipe's photo.
      responses:
        '200':
          description: The photo.
          content:
            image/png: {schema: {type: string, format: binary}}
            image/jpeg: {schema: {type: string, format: binary}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /recipes/{recipe_id}/nutrition:
    parameters:
      - name: recipe_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getNutrition
      summary: Get the nutrients in one serving.
      responses:
        '200':
          description: The nutrients.
          content: {application/json: {schema: {$ref: '#/components/schemas/Nutrition'}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /recipes/{recipe_id}/comments:
    parameters:
      - name: recipe_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: listComments
      summary: List a recipe's comments, oldest first.
      parameters:
        - {$ref: '#/components/parameters/Limit'}
        - {$ref: '#/components/parameters/Cursor'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/CommentPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    post:
      operationId: addComment
      summary: Comment on a recipe.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewComment'}}}
      responses:
        '201':
          description: The new comment.
          content: {application/json: {schema: {$ref: '#/components/schemas/Comment'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /cookbooks:
    get:
      operationId: listCookbooks
      summary: List the cookbooks.
      parameters:
        - {$ref: '#/components/parameters/Limit'}
        - {$ref: '#/components/parameters/Cursor'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/CookbookPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /tags/{name}:
    parameters:
      - name: name
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getTag
      summary: Get a tag. Its name is free text.
      responses:
        '200':
          description: The tag.
          content: {application/json: {schema: {$ref: '#/components/schemas/Tag'}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /meals:
    get:
      operationId: listMeals
      summary: List the planned meals of a period.
      parameters:
        - name: from
          in: query
          required: true
          description: Served at this moment or later.
          schema: {type: string, format: date-time}
        - name: to
          in: query
          required: true
          description: Served at this moment or earlier.
          schema: {type: string, format: date-time}
        - {$ref: '#/components/parameters/Limit'}
        - {$ref: '#/components/parameters/Cursor'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/MealPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
components:
  securitySchemes: {token: {type: apiKey, in: query, name: api_key}}
  parameters:
    Limit:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 100, default: 20}
    Cursor:
      name: cursor
      in: query
      description: The next_cursor of the page before.
      schema: {type: string, minLength: 1}
  responses:
    Invalid:
      description: The request is not valid.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
    Unauthorized:
      description: The credential is missing or wrong.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
    NotFound:
      description: There is no such record.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
    Conflict:
      description: The change conflicts with what is stored.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
    TooMany:
      description: Too many requests.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
      headers:
        Retry-After: {description: Seconds to wait., schema: {type: integer, minimum: 0}}
    Failed:
      description: The API failed.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
  schemas:
    NewRecipe:
      type: object
      required: [title]
      properties:
        title: {type: string, minLength: 1, maxLength: 200}
        description: {type: string, minLength: 1, maxLength: 5000, nullable: true}
        servings: {type: integer, minimum: 1, maximum: 100, nullable: true}
        prep_minutes: {type: integer, minimum: 0, maximum: 10000, nullable: true}
        ingredients: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
        tags: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
    Replacement:
      type: object
      required: [version, title]
      properties:
        version: {type: integer, description: The version that was read. Another gives 409.}
        title: {type: string, minLength: 1, maxLength: 200}
        description: {type: string, minLength: 1, maxLength: 5000, nullable: true}
        servings: {type: integer, minimum: 1, maximum: 100, nullable: true}
        prep_minutes: {type: integer, minimum: 0, maximum: 10000, nullable: true}
        ingredients: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
        tags: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
    Recipe:
      type: object
      required: [id, version, title]
      properties:
        id: {type: string}
        version: {type: integer, minimum: 1}
        title: {type: string, minLength: 1, maxLength: 200}
        description: {type: string, minLength: 1, maxLength: 5000, nullable: true}
        servings: {type: integer, minimum: 1, maximum: 100, nullable: true}
        prep_minutes: {type: integer, minimum: 0, maximum: 10000, nullable: true}
        ingredients: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
        tags: {type: array, items: {type: string, minLength: 1, maxLength: 200}}
        source:
          type: object
          nullable: true
          readOnly: true
          description: Null unless the recipe was imported.
          required: [name]
          properties:
            name: {type: string}
            url: {type: string, format: uri, nullable: true}
        history:
          type: object
          readOnly: true
          description: Only with expand=history.
          required: [created_by, created_at]
          properties:
            created_by: {type: string}
            created_at: {type: string, format: date-time}
    Nutrition:
      type: object
      required: [calories, protein_grams, fat_grams]
      properties:
        calories: {type: number, minimum: 0}
        protein_grams: {type: number, minimum: 0, nullable: true}
        fat_grams: {type: number, minimum: 0, nullable: true}
        fibre_grams: {type: number, minimum: 0}
    NewComment:
      type: object
      required: [text]
      properties: {text: {type: string, minLength: 1, maxLength: 5000}}
    Comment:
      type: object
      required: [id, text, author, created_at]
      properties:
        id: {type: string}
        text: {type: string, minLength: 1, maxLength: 5000}
        author: {type: string, nullable: true, description: Null for a closed account.}
        created_at: {type: string, format: date-time}
    Cookbook:
      type: object
      required: [id, name, recipe_count]
      properties:
        id: {type: string}
        name: {type: string}
        recipe_count: {type: integer, minimum: 0}
    Tag:
      type: object
      required: [name, recipe_count]
      properties:
        name: {type: string}
        recipe_count: {type: integer, minimum: 0}
        description: {type: string, nullable: true}
    Meal:
      type: object
      required: [id, recipe_id, served_at]
      properties:
        id: {type: string}
        recipe_id: {type: string, nullable: true, description: Null for a meal with no recipe.}
        served_at: {type: string, format: date-time}
        note: {type: string}
    RecipePage:
      type: object
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Recipe'}}
        next_cursor: {type: string, nullable: true, description: Null on the last page.}
    CommentPage:
      type: object
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Comment'}}
        next_cursor: {type: string, nullable: true, description: Null on the last page.}
    CookbookPage:
      type: object
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Cookbook'}}
        next_cursor: {type: string, nullable: true, description: Null on the last page.}
    MealPage:
      type: object
      required: [items, next_cursor]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Meal'}}
        next_cursor: {type: string, nullable: true, description: Null on the last page.}
    Error:
      type: object
      required: [message]
      properties: {message: {type: string}, code: {type: string}}
