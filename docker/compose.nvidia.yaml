# vkserve on NVIDIA's GPUs. The host needs the NVIDIA Container Toolkit. compose.yaml says how to choose a model.
#
#   docker compose -f docker/compose.nvidia.yaml up
name: vkserve
services:
  vkserve:
    extends: {file: compose.yaml, service: vkserve}
    environment:
      VKSERVE_REQUIRE_GPU: "1"
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, compute, utility, graphics]  # Vulkan needs graphics

volumes:
  models:
  cache:
