version: 1
repetitions: 6
clients: 2
selftest:
  - {op: IM2COL, case: "of 7x9"}
coverage:
  - {op: IM2COL, type: f16, shader: image/im2col, from: selftest}
requests:
  - id: hello
    path: /v1/chat/completions
    body:
      messages: [{role: user, content: Hello}]
      grammar: 'root ::= "[1]"'
    expect:
      contains: "1"
      not_contains: "2"
      pattern: '\d'
      schema: {type: array}
      sign_off: Is it right?
