# vkserve on NVIDIA's GPUs. compose.yaml says how to choose a model. The host needs the NVIDIA Container Toolkit, and
# once `nvidia-ctk runtime configure --runtime=docker` and a restart of Docker.
#
#   docker compose -f docker/compose.nvidia.yaml up
name: vkserve
services:
  vkserve:
    extends: {file: compose.yaml, service: vkserve}
    environment:
      LLAMA_ARG_DEVICE: ""
      VKSERVE_REQUIRE_GPU: "1"
    runtime: nvidia  # the default one may mount the driver without its Vulkan manifest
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
