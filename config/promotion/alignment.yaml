# For a release note that says: "The alignment of the IM2COL and IM2COL_3D shaders is fixed."
# No text model runs those ops, so the self-test reaches them. docs/promotion.md goes through this example.
version: 1
selftest:
  - op: IM2COL
  - op: IM2COL_3D
coverage:
  - {op: IM2COL, type: f16}
  - {op: IM2COL_3D, type: f16}
requests:
  - id: capital
    body:
      messages:
        - {role: user, content: "What is the capital of France?"}
      max_tokens: 16
    expect:
      contains: Paris
      sign_off: Would a customer be content with this answer?
