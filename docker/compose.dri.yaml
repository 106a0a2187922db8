# vkserve on AMD's and Intel's GPUs. compose.yaml says how to choose a model.
#
#   RENDER_GID=$(stat -c %g /dev/dri/renderD128) docker compose -f docker/compose.dri.yaml up
name: vkserve
services:
  vkserve:
    extends: {file: compose.yaml, service: vkserve}
    environment:
      LLAMA_ARG_DEVICE: ""
      VKSERVE_REQUIRE_GPU: "1"
    devices:
      - /dev/dri
    # By number, as the name "render" has another one in the image.
    group_add:
      - ${RENDER_GID:?set it to the group of the render node, from stat -c %g /dev/dri/renderD128}

volumes:
  models:
  cache:
