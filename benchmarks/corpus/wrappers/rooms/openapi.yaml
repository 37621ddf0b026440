openapi: 3.0.3
info:
  title: Meeting-room API
  version: 1.0.0
servers:
  - {url: https://rooms.example.com}
security:
  - {token: []}
paths:
  /rooms:
    get:
      operationId: listRooms
      summary: List the rooms.
      parameters:
        - {$ref: '#/components/parameters/Page'}
        - {$ref: '#/components/parameters/PerPage'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/RoomPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /rooms/{room_id}:
    parameters:
      - name: room_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getRoom
      summary: Get a room.
      responses:
        '200':
          description: The room.
          content: {application/json: {schema: {$ref: '#/components/schemas/Room'}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /rooms/{room_id}/floor-plan:
    parameters:
      - name: room_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getFloorPlan
      summary: Download a room's floor plan.
      responses:
        '200':
          description: The plan.
          content: {application/pdf: {schema: {type: string, format: binary}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /free-rooms:
    get:
      operationId: findFreeRooms
      summary: List the rooms that are free for a whole period.
      parameters:
        - name: starts_at
          in: query
          required: true
          schema: {type: string, format: date-time}
        - name: ends_at
          in: query
          required: true
          schema: {type: string, format: date-time}
        - name: min_seats
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000}
        - {$ref: '#/components/parameters/Page'}
        - {$ref: '#/components/parameters/PerPage'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/RoomPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /bookings:
    get:
      operationId: listBookings
      summary: List the bookings.
      parameters:
        - name: room_id
          in: query
          description: Only those of this room.
          schema: {type: string, minLength: 1}
        - {$ref: '#/components/parameters/Page'}
        - {$ref: '#/components/parameters/PerPage'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/BookingPage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    post:
      operationId: createBooking
      summary: Book a room.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewBooking'}}}
      responses:
        '201':
          description: The new booking.
          content: {application/json: {schema: {$ref: '#/components/schemas/Booking'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /bookings/{booking_id}:
    parameters:
      - name: booking_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: getBooking
      summary: Get a booking.
      responses:
        '200':
          description: The booking.
          content: {application/json: {schema: {$ref: '#/components/schemas/Booking'}}}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    patch:
      operationId: updateBooking
      summary: Change the given fields of a booking.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/BookingChanges'}}}
      responses:
        '200':
          description: The booking.
          content: {application/json: {schema: {$ref: '#/components/schemas/Booking'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
    delete:
      operationId: cancelBooking
      summary: Cancel a booking.
      responses:
        '204': {description: Cancelled.}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /bookings/{booking_id}/check-ins:
    parameters:
      - name: booking_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    post:
      operationId: checkIn
      summary: Record that the room is in use.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewCheckIn'}}}
      responses:
        '201':
          description: The check-in.
          content: {application/json: {schema: {$ref: '#/components/schemas/CheckIn'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /bookings/{booking_id}/attendees:
    parameters:
      - name: booking_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    get:
      operationId: listAttendees
      summary: List who is invited.
      parameters:
        - {$ref: '#/components/parameters/Page'}
        - {$ref: '#/components/parameters/PerPage'}
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/AttendeePage'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
  /bookings/{booking_id}/messages:
    parameters:
      - name: booking_id
        in: path
        required: true
        schema: {type: string, minLength: 1}
    post:
      operationId: sendMessage
      summary: Send a message to attendees.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NewMessage'}}}
      responses:
        '201':
          description: The message.
          content: {application/json: {schema: {$ref: '#/components/schemas/Message'}}}
        '400': {$ref: '#/components/responses/Invalid'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/TooMany'}
        default: {$ref: '#/components/responses/Failed'}
components:
  securitySchemes: {token: {type: http, scheme: bearer}}
  parameters:
    Page: {name: page, in: query, schema: {type: integer, minimum: 1, default: 1}}
    PerPage:
      name: per_page
      in: query
      schema: {type: integer, minimum: 1, maximum: 100, default: 20}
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
    Room:
      type: object
      required: [id, name, seats, phone]
      properties:
        id: {type: string}
        name: {type: string}
        seats: {type: integer, minimum: 1}
        floor: {type: integer, description: Absent in a building with one floor.}
        phone: {type: string, nullable: true, description: Null if the room has none.}
    NewBooking:
      type: object
      required: [room_id, title, starts_at, ends_at]
      properties:
        room_id: {type: string, minLength: 1}
        title: {type: string, minLength: 1, maxLength: 200}
        starts_at: {type: string, format: date-time}
        ends_at: {type: string, format: date-time}
        notes: {type: string, maxLength: 5000, nullable: true}
    BookingChanges:
      type: object
      properties:
        title: {type: string, minLength: 1, maxLength: 200}
        starts_at: {type: string, format: date-time}
        ends_at: {type: string, format: date-time}
        notes: {type: string, maxLength: 5000, nullable: true}
    Booking:
      type: object
      required: [id, room_id, title, starts_at, ends_at, time_zone]
      properties:
        id: {type: string}
        room_id: {type: string}
        title: {type: string, minLength: 1, maxLength: 200}
        starts_at: {type: string, format: date-time}
        ends_at: {type: string, format: date-time}
        notes: {type: string, maxLength: 5000, nullable: true}
        time_zone:
          type: string
          description: The room's zone, by its IANA name.
          example: America/Chicago
    NewCheckIn:
      type: object
      properties: {headcount: {type: integer, minimum: 1, maximum: 1000}}
    CheckIn:
      type: object
      required: [id, checked_in_at]
      properties:
        id: {type: string}
        checked_in_at: {type: string, format: date-time}
        headcount: {type: integer, minimum: 1, maximum: 1000, nullable: true}
    Attendee:
      type: object
      required: [response, person]
      properties:
        response: {type: string, enum: [accepted, declined, pending]}
        person:
          type: object
          nullable: true
          description: Null for a closed account.
          required: [id, name]
          properties: {id: {type: string}, name: {type: string}}
    NewMessage:
      type: object
      required: [text]
      properties:
        text: {type: string, minLength: 1, maxLength: 5000}
        person_ids:
          type: array
          items: {type: string, minLength: 1}
          minItems: 1
          description: Who gets it. Without this, every attendee does.
    Message:
      type: object
      required: [id, text, sent_at]
      properties:
        id: {type: string}
        text: {type: string, minLength: 1, maxLength: 5000}
        sent_at: {type: string, format: date-time}
    RoomPage:
      type: object
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Room'}}
        next_page:
          type: integer
          minimum: 2
          nullable: true
          description: Null on the last page.
    BookingPage:
      type: object
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Booking'}}
        next_page:
          type: integer
          minimum: 2
          nullable: true
          description: Null on the last page.
    AttendeePage:
      type: object
      required: [data, next_page]
      properties:
        data: {type: array, items: {$ref: '#/components/schemas/Attendee'}}
        next_page:
          type: integer
          minimum: 2
          nullable: true
          description: Null on the last page.
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties: {code: {type: string}, message: {type: string}}
