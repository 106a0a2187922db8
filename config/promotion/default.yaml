# What `vkserve validate` runs when it is given no --workload. It suits any chat model, so it asks only that each request
# succeeds, and leaves the rest to the comparison with the baseline. Your own requests and criteria tell more.
version: 1
requests:
  - id: short-chat
    body:
      messages:
        - {role: user, content: "What is the capital of France? Say a little about it."}
      max_tokens: 32

  - id: long-prompt
    body:
      messages:
        - {role: system, content: "You summarise notes for a busy reader."}
        - role: user
          content: >-
            The ferry to the island runs three times a day in summer and once a day in winter. Last March its engine
            failed twice, and the council hired a smaller boat that could carry no cars. Shops on the island ran short of
            bread and fuel, and the school closed for two days because its teachers live on the mainland. The council now
            has two offers. One yard would rebuild the engine for 410,000 euros within nine weeks. Another would build an
            electric ferry for 3.2 million, of which a grant would pay half, but it needs two years and a new charging
            point at each quay. Summarise the choice in two sentences.
      max_tokens: 32

  - id: conversation
    body:
      messages:
        - {role: user, content: "Translate into German: good morning."}
        - {role: assistant, content: "Guten Morgen."}
        - {role: user, content: "Now into Japanese and Greek: 'Größe' and 'café'."}
      max_tokens: 32

  - id: json
    body:
      messages:
        - {role: user, content: "Give the largest city of Peru as JSON."}
      response_format:
        type: json_schema
        json_schema:
          name: answer
          schema:
            type: object
            properties:
              city: {type: string, maxLength: 24}
            required: [city]
      max_tokens: 32

  - id: completion
    body:
      prompt: "def fibonacci(n):"
      max_tokens: 32
