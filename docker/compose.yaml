# vkserve on the CPU, and what the files for GPUs extend. From the root of the repository:
#
#   docker compose -f docker/compose.yaml up
#
# It serves a small model from Hugging Face. To change that, set HF_REPO, or MODEL to a file in the folder MODELS.
name: vkserve
services:
  vkserve:
    image: vkserve
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # The flag, if there is one, beats LLAMA_ARG_HF_REPO.
    command: ${MODEL:+--model "/models/files/${MODEL}"}
    environment:
      LLAMA_ARG_HF_REPO: ${HF_REPO:-HuggingFaceTB/SmolLM2-135M-Instruct}
      LLAMA_ARG_DEVICE: none
      LLAMA_API_KEY: ${LLAMA_API_KEY:-}
      HF_TOKEN: ${HF_TOKEN:-}
    ports:
      - ${ADDRESS:-127.0.0.1}:${PORT:-8080}:8080
    volumes:
      - models:/models
      - ${MODELS:-../models}:/models/files:ro
      - cache:/cache
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped
    stop_grace_period: 30s  # longer than --drain-timeout

volumes:
  models:
  cache:
