# A shop's support agent, with every kind of criterion. docs/workloads.md has the reference.
version: 1
repetitions: 10
clients: 4

coverage:
  - {op: MUL_MAT, from: requests}
  - {op: FLASH_ATTN, from: requests}

requests:
  - id: returns
    body:
      messages:
        - &policy {role: system, content: {$text: support-policy.txt}}
        - {role: user, content: "Within how many days can I return a pair of boots?"}
      max_tokens: 48
    expect:
      contains: "30"
      not_contains: [voucher, "As an AI"]
      pattern: '(?i)\bdays\b'
      max_first_token_ms: 2000
      max_total_ms: 10000
      min_tokens_per_second: 5
      sign_off: Is the tone right for a customer?

  - id: ticket
    body:
      messages:
        - *policy
        - {role: user, content: "My parcel is a week late. File this as JSON, with its topic and whether it is urgent."}
      response_format:
        type: json_schema
        json_schema:
          name: ticket
          schema: &ticket
            type: object
            properties:
              topic: {enum: [delivery, return, other]}
              urgent: {type: boolean}
            required: [topic, urgent]
      max_tokens: 64
    expect:
      schema: *ticket

  - id: order-status
    body:
      messages:
        - *policy
        - {role: user, content: "Where is order 1234?"}
      tools:
        - type: function
          function:
            name: find_order
            description: Looks an order up by its number.
            parameters:
              type: object
              properties:
                number: {type: integer}
              required: [number]
      tool_choice: required
      parallel_tool_calls: false
      max_tokens: 64
    expect:
      tool:
        name: find_order
        arguments:
          properties:
            number: {const: 1234}
          required: [number]
