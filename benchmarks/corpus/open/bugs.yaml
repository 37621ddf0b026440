# The bugs of the open servers. corpus/__init__.py explains the keys.
notes.py:
  search-syntax:
    kind: query-syntax
    names: [search_notes]
    calls: [search_notes: {query: first-note}]
    healthy: Welcome
    buggy: Error executing tool search_notes$
  duplicate-title:
    kind: unchecked-input
    names: [create_note]
    calls: [create_note: {title: Welcome}]
    healthy: already exists
    buggy: Error executing tool create_note$
  id-overflow:
    kind: unchecked-input
    names: [get_note]
    calls: [get_note: {id: 9223372036854775808}]
    healthy: not found
    buggy: Error executing tool get_note$
  update-wipes-body:
    kind: partial-update
    names: [update_note]
    calls: [create_note: {title: Shopping, body: Milk}, update_note: {id: $id, pinned: true}]
    healthy: '"body":"Milk"'
    buggy: '"body":""'
  false-ignored:
    kind: partial-update
    names: [update_note]
    calls: [create_note: {title: Urgent, pinned: true}, update_note: {id: $id, pinned: false}]
    healthy: '"pinned":false'
    buggy: '"pinned":true'
  deleted-still-listed:
    kind: stale-data
    names: [list_notes, delete_note]
    calls: [create_note: {title: Gone}, delete_note: {id: $id}, list_notes: {}]
    healthy: ^(?!.*Gone).*Welcome
    buggy: Gone
  average-of-none:
    kind: missing-value
    names: [note_statistics]
    calls: [note_statistics: {tag: unused}]
    healthy: '"notes":0'
    buggy: Error executing tool note_statistics$
  comma-in-tag:
    kind: stored-wrong
    names: [create_note, get_note]
    calls: [create_note: {title: Trip, tags: ["Porto, PT"]}, get_note: {id: $id}]
    healthy: '"Porto, PT"'
    buggy: '"Porto"," PT"'

agenda.py:
  page-skips-one:
    kind: paging
    names: [list_events]
    calls:
      - create_event: {title: One, start: "2030-01-01T09:00:00Z"}
      - create_event: {title: Two, start: "2030-01-02T09:00:00Z"}
      - list_events: {limit: 1}
      - list_events: {limit: 1, cursor: $next_cursor}
    healthy: Two
    buggy: '"events":\[\]'
  naive-time:
    kind: dates
    names: [list_events]
    calls:
      - create_event: {title: Lunch, start: "2031-01-01T12:00:00Z"}
      - list_events: {after: "2031-01-01T00:00:00"}
    healthy: Lunch
    buggy: Error executing tool list_events$
  garbled-cursor:
    kind: unchecked-input
    names: [list_events]
    calls: [list_events: {cursor: next}]
    healthy: Invalid cursor
    buggy: Error executing tool list_events$
  unknown-zone:
    kind: dates
    names: [convert_time]
    calls: [convert_time: {time: "2030-01-01T09:00:00Z", zone: Lisbon}]
    healthy: No time zone
    buggy: Error executing tool convert_time$
  short-month:
    kind: dates
    names: [add_months]
    calls: [add_months: {day: "2030-01-31", months: 1}]
    healthy: "2030-02-28"
    buggy: Error executing tool add_months$
  time-not-serializable:
    kind: serialization
    names: [export_event]
    calls:
      - create_event: {title: Call, start: "2030-01-01T09:00:00Z"}
      - export_event: {event_id: $event_id, format: json, include_end: true}
    healthy: "09:30"
    buggy: Error executing tool export_event$
  null-in-output:
    kind: output-schema
    names: [get_location]
    calls: [create_event: {title: Call, start: "2030-01-01T09:00:00Z"}, get_location: {event_id: $event_id}]
    healthy: online
    buggy: '"location":null|Error executing tool get_location$'
  prompt-needs-optional:
    kind: missing-value
    names: [plan_week]
    calls: [prompts/get: {name: plan_week, arguments: {goal: rest}}]
    healthy: plain tone
    buggy: ^error

workspace.mjs:
  old-tail-kept:
    kind: stored-wrong
    names: [write_file, read_file]
    calls: [write_file: {name: a, content: longer}, write_file: {name: a, content: "no"}, read_file: {name: a}]
    healthy: ^no$
    buggy: ^nonger$
  dollar-in-replacement:
    kind: stored-wrong
    names: [edit_file]
    calls:
      - write_file: {name: b, content: price}
      - edit_file: {name: b, oldText: price, newText: costs $$}
      - read_file: {name: b}
    healthy: ^costs \$\$$
    buggy: ^costs \$$
  dry-run-writes:
    kind: false-annotation
    names: [edit_file]
    calls:
      - write_file: {name: c, content: old}
      - edit_file: {name: c, oldText: old, newText: new, dryRun: true}
      - read_file: {name: c}
    healthy: ^old$
    buggy: ^new$
  lost-append:
    kind: lost-write
    names: [append_file]
    calls: [write_file: {name: d, content: ""}, append_file x20: {name: d, content: x}, read_file: {name: d}]
    healthy: ^x{20}$
    buggy: ^x{1,19}$
  query-as-pattern:
    kind: query-syntax
    names: [search_files]
    calls: [search_files: {query: c++}]
    healthy: '"files":\[\]'
    buggy: Invalid regular expression
  endless-chunks:
    kind: hang
    names: [count_chunks]
    calls: [count_chunks: {name: readme.txt, size: 10, overlap: 10}]
    healthy: must be smaller
    buggy: ^no reply$
  name-not-decoded:
    kind: template
    names: ["workspace://files/"]
    calls: [write_file: {name: my plan, content: Rest.}, resources/read: {uri: "workspace://files/my%20plan"}]
    healthy: Rest
    buggy: Resource not found
  unawaited-delete:
    kind: crash
    names: [delete_file]
    calls: [delete_file: {name: missing.txt}, delete_file x50: {name: missing.txt}]
    healthy: File not found
    buggy: ^exited$

tracker.mjs:
  last-page-lost:
    kind: paging
    names: [listTasks]
    calls: [createTask x3: {title: Sweep}, listTasks: {pageSize: 2, page: 2}]
    healthy: Sweep
    buggy: '"tasks":\[\]'
  search-needs-description:
    kind: missing-value
    names: [searchTasks]
    calls: [createTask: {title: Paint}, searchTasks: {query: fence}]
    healthy: '"total":0'
    buggy: Cannot read properties of undefined
  unparsed-date:
    kind: dates
    names: [createTask]
    calls: [createTask: {title: Paint, due: tomorrow}]
    healthy: BAD_DATE
    buggy: Invalid time value
  zero-is-default:
    kind: stored-wrong
    names: [createTask, getTask]
    calls: [createTask: {title: Paint, priority: 0}]
    healthy: '"priority":0'
    buggy: '"priority":2'
  stale-cache:
    kind: stale-data
    names: [updateTask, getTask]
    calls: [createTask: {title: Old}, getTask: {id: $id}, updateTask: {id: $id, title: New}, getTask: {id: $id}]
    healthy: New
    buggy: Old
  label-added-twice:
    kind: false-annotation
    names: [addLabel]
    calls: [createTask: {title: Paint}, addLabel: {id: $id, label: home}, addLabel: {id: $id, label: home}]
    healthy: '\["home"\]'
    buggy: '\["home","home"\]'
  no-structure-when-empty:
    kind: output-schema
    names: [searchTasks]
    calls: [searchTasks: {query: nothing}]
    healthy: '"total":0'
    buggy: no structured content
  log-on-stdout:
    kind: stdout
    names: [updateTask]
    calls: [createTask: {title: Paint}, updateTask: {id: $id, status: done}]
    healthy: '"status":"done"'
    buggy: ^not JSON
