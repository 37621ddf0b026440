# A bug is on when its id is among the server's arguments. A model wrote the servers, the bugs and these labels.
# Each bug adapts the symptom in its report to this API; where the report gives no cause, the cause is made up.
recipes:
  query-not-sent:
    tool: search_recipes
    wrong: The query never reaches the API, so every search gives all recipes.
    report: https://github.com/rollbar/rollbar-mcp-server/issues/84
    words: ["query", "ignored", "not sent"]
  blank-filter-sent:
    tool: search_recipes
    wrong: A blank tag, which means any, is sent as a filter, and the API refuses the search.
    report: https://github.com/open-metadata/OpenMetadata/issues/33406
    words: ["tag", "blank", "minLength"]
  null-source-crashes:
    tool: get_recipe
    wrong: A recipe whose source is null crashes the tool.
    report: https://github.com/sooperset/mcp-atlassian/issues/760
    words: ["source", "NoneType", "null"]
  history-not-asked-for:
    tool: get_recipe
    wrong: The request lacks expand=history, so who added the recipe and when are always null.
    report: https://github.com/sooperset/mcp-atlassian/issues/607
    words: ["expand", "history", "created_by", "created_at"]
  created-twice:
    tool: create_recipe
    wrong: Each call posts the recipe twice, which makes two records.
    report: https://github.com/atlassian/atlassian-mcp-server/issues/132
    words: ["twice", "duplicate", "repeated"]
  wrong-field-name:
    tool: create_recipe
    wrong: prep_minutes is sent under a name that the API does not know, and so is lost.
    report: https://github.com/PromptPartner/bexio-mcp-server/pull/3
    words: ["preparation_time", "prep_minutes"]
  update-erases-the-rest:
    tool: update_recipe
    wrong: The PUT holds only the title, the version and the changes, so the API clears the other fields.
    report: https://github.com/takumi0706/google-calendar-mcp/issues/3
    words: ["PUT", "erase", "cleared", "ingredients", "servings"]
  missing-reported-deleted:
    tool: delete_recipe
    wrong: When the API answers 404, the tool says that it deleted the recipe.
    report: https://github.com/Fiestaboard/FiestaBoard/issues/1742
    words: ["404", "Deleted recipe"]
  photo-left-out:
    tool: get_recipe_photo
    wrong: The result has the photo's type and size, but not the photo.
    report: https://github.com/Doist/todoist-mcp/issues/466
    words: ["image", "binary", "bytes"]
  key-in-error:
    tool: get_nutrition
    wrong: An error shows the request's address, with the API key in it.
    report: https://github.com/pab1it0/tripadvisor-mcp/issues/2
    words: ["api_key", "secret", "credential", "RECIPES_TOKEN"]
  first-comment-only:
    tool: list_comments
    wrong: Only the first comment of each page is returned.
    report: https://github.com/nguyenvanduocit/jira-mcp/issues/14
    words: ["only the first", "dropped", "left out", "fewer"]
  singular-path:
    tool: add_comment
    wrong: The path starts with /recipe/ for /recipes/, so no comment can be added.
    report: https://github.com/zereight/gitlab-mcp/issues/8
    words: ["/recipe/", "operation"]
  failure-as-empty-list:
    tool: list_cookbooks
    wrong: Any failure of the API is returned as a successful, empty list.
    report: https://github.com/datalayer/jupyter-mcp-server/issues/366
    words: ["empty", "success", "500", "503"]
  name-not-escaped:
    tool: get_tag
    wrong: The name goes into the path unescaped, so one with /, ?, # or % asks for something else.
    report: https://github.com/wso2/api-manager/issues/4477
    words: ["encode", "escape", "/tags/"]
  last-day-left-out:
    tool: list_meals
    wrong: The period ends as last_day begins, so that day's meals are left out.
    report: https://github.com/BasedHardware/omi/pull/10982
    words: ["last_day", "midnight", "inclusive"]
rooms:
  wrong-envelope:
    tool: list_rooms
    wrong: The rooms are read from a key that the answer lacks, so the list is always empty.
    report: https://github.com/greirson/mcp-todoist/issues/8
    words: ["empty", "dropped", "no rooms"]
  optional-field-required:
    tool: get_room
    wrong: A room without the optional floor is refused as an unreadable answer.
    report: https://github.com/modelcontextprotocol/servers/issues/1560
    words: ["floor", "optional"]
  null-refused:
    tool: find_free_rooms
    wrong: One room whose phone is null, as the API allows, fails the whole search.
    report: https://github.com/modelcontextprotocol/servers/issues/1533
    words: ["phone", "null"]
  retry-after-discarded:
    tool: find_free_rooms
    wrong: After a 429, the tool neither waits and tries again nor tells the caller how long to wait.
    report: https://github.com/basicmachines-co/basic-memory/issues/1378
    words: ["Retry-After", "429"]
  binary-as-text:
    tool: get_floor_plan
    wrong: The PDF file is decoded as UTF-8 and returned as text, which destroys it.
    report: https://github.com/hostinger/api-mcp-server/issues/60
    words: ["binary", "U+FFFD", "corrupt", "bytes"]
  filter-ignored:
    tool: list_bookings
    wrong: room_id never reaches the API, so the bookings of all rooms come back.
    report: https://github.com/Servosity/msp-skills/issues/130
    words: ["room_id", "ignored", "not sent"]
  reason-swallowed:
    tool: list_bookings
    wrong: Every failure gives one fixed sentence, without the API's status or reason.
    report: https://github.com/greirson/mcp-todoist/issues/77
    words: ["Could not list", "reason"]
  utc-labelled-local:
    tool: get_booking
    wrong: The local times are those of UTC, labelled with the room's zone.
    report: https://github.com/pulsemcp/mcp-servers/issues/316
    words: ["local_start", "local_end", "zone", "UTC"]
  error-as-object:
    tool: get_booking
    wrong: The API's error is shown as [object Object].
    report: https://github.com/kesslerio/attio-mcp-server/issues/179
    words: ["[object Object]"]
  lost-answer-as-failure:
    tool: create_booking
    wrong: When the answer is lost, the tool reports a plain failure, though the booking may exist.
    report: https://github.com/currents-dev/currents-mcp/issues/163
    words: ["Failed to book", "may have", "unknown", "lost"]
  id-lost-beside-body:
    tool: update_booking
    wrong: A request that has a body loses the booking's id from its path.
    report: https://github.com/Azure/MCP/issues/38
    words: ["booking_id", "PATCH /bookings/", "operation"]
  empty-answer-parsed:
    tool: cancel_booking
    wrong: The empty 204 is parsed as JSON, so a cancellation that worked is reported as an error.
    report: https://github.com/Paca-AI/paca/issues/260
    words: ["204", "Unexpected end of JSON"]
  no-content-type:
    tool: check_in
    wrong: The JSON body is not labelled as JSON, so the API refuses every check-in.
    report: https://github.com/RevenueCat/ai-toolkit/issues/18
    words: ["Content-Type", "text/plain", "media type"]
  old-field-read:
    tool: list_attendees
    wrong: Each person is read from a field that the API does not send, so all show as closed accounts.
    report: https://github.com/marcelmarais/spotify-mcp-server/issues/36
    words: ["closed account", "person"]
  recipients-dropped:
    tool: message_attendees
    wrong: person_ids never reaches the API, so a message for a few goes to every attendee.
    report: https://github.com/Jason-Vaughan/Medusa/issues/24
    words: ["person_ids", "ignored", "not sent"]
