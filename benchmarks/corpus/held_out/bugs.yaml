# The bugs of the held-out servers.
shop.py:
  quote-takes-stock:
    kind: false-annotation
    names: [quote_order]
    calls: [quote_order: {lines: [{sku: MUG-001, quantity: 1}]}, show_product: {sku: MUG-001}]
    healthy: '"stock":500'
    buggy: '"stock":499'
  quote-in-filter:
    kind: query-syntax
    names: [browse_products]
    calls: [browse_products: {name_contains: "Kid's"}]
    healthy: '"result":\[\]'
    buggy: Error executing tool browse_products$
  sort-by-missing:
    kind: missing-value
    names: [browse_products]
    calls: [add_product: {product: {sku: MAP-001, name: Map, cents: 300}}, browse_products: {order_by: grams}]
    healthy: Map.*Pen.*Mug
    buggy: Error executing tool browse_products$
  lost-adjustment:
    kind: lost-write
    names: [adjust_stock]
    calls: [adjust_stock x50: {sku: PEN-001, change: 1}, show_product: {sku: PEN-001}]
    healthy: '"stock":950'
    buggy: '"stock":9[0-4]\d'
  lock-kept-after-refusal:
    kind: hang
    names: [adjust_stock]
    calls: [adjust_stock: {sku: MUG-001, change: -1000}, remove_product: {sku: XXX-000}]
    healthy: '"removed":false'
    buggy: ^no reply$
  choice-not-handled:
    kind: unchecked-input
    names: [quote_order]
    calls: [quote_order: {lines: [{sku: MUG-001, quantity: 1}], shipping: pickup}]
    healthy: '"cents":900'
    buggy: Error executing tool quote_order$
  empty-order:
    kind: unchecked-input
    names: [place_order]
    calls: [place_order: {lines: []}]
    healthy: at least one line
    buggy: Error executing tool place_order$
  order-of-removed:
    kind: stale-data
    names: [show_order]
    calls:
      - place_order: {lines: [{sku: PEN-001, quantity: 1}]}
      - remove_product: {sku: PEN-001}
      - show_order: {order_number: $order_number}
    healthy: '"name":"Pen"'
    buggy: Error executing tool show_order$

contacts.mjs:
  page-repeats-one:
    kind: paging
    names: [contacts_list]
    calls:
      - contacts_add: {name: Ana, email: a@example.com}
      - contacts_add: {name: Bo, email: b@example.com}
      - contacts_list: {maxResults: 1}
      - contacts_list: {maxResults: 1, pageToken: $nextPageToken}
    healthy: Bo
    buggy: Ana
  city-garbled:
    kind: stored-wrong
    names: [contacts_add, contacts_get]
    calls:
      - contacts_add: {name: Ana, email: a@example.com, address: {street: Rua 1, city: Évora}}
      - contacts_get: {contactId: $contactId}
    healthy: Évora
    buggy: Ã
  removes-the-last:
    kind: unchecked-input
    names: [contacts_remove]
    calls:
      - contacts_add: {name: Cy, email: c@example.com}
      - contacts_remove: {contactId: nobody}
      - contacts_get: {contactId: $contactId}
    healthy: Cy
    buggy: Cannot find
  group-named-constructor:
    kind: unchecked-input
    names: [groups_join]
    calls: [contacts_add: {name: Di, email: d@example.com}, groups_join: {contactId: $contactId, group: constructor}]
    healthy: '"members": 1'
    buggy: is not a function
  card-too-narrow:
    kind: unchecked-input
    names: [contacts_export]
    calls:
      - contacts_add: {name: A rather long name, email: e@example.com}
      - contacts_export: {contactId: $contactId, as: card, width: 10}
    healthy: ^A rather long name
    buggy: Invalid count value
  link-only-latin:
    kind: serialization
    names: [contacts_export]
    calls: [contacts_add: {name: 山田, email: f@example.com}, contacts_export: {contactId: $contactId, as: link}]
    healthy: ^data:text/vcard
    buggy: Invalid character
  big-integer:
    kind: serialization
    names: [book_info]
    calls: [book_info: {verbose: true}]
    healthy: '"bytes": \d'
    buggy: serialize a BigInt
  greeting-for-nobody:
    kind: missing-value
    names: [write_greeting]
    calls: [prompts/get: {name: write_greeting, arguments: {contactId: nobody}}]
    healthy: Cannot find that contact
    buggy: Cannot read properties of undefined
