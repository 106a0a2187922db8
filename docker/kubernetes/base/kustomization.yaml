# vkserve replicas on the CPU, behind HAProxy. The folders beside this one add a GPU. See docs/fleet.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../haproxy
  - proxy.yaml
  - replicas.yaml
  - autoscaler.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: vkserve
configMapGenerator:
  # Any variable of docs/cli.md. A change replaces the pods one by one.
  - name: vkserve
    literals:
      - LLAMA_ARG_HF_REPO=HuggingFaceTB/SmolLM2-135M-Instruct
      - LLAMA_ARG_DEVICE=none
      # Sizes that are chosen from memory would differ between nodes.
      - LLAMA_ARG_CTX_SIZE=32768
      - LLAMA_ARG_N_PARALLEL=16
      - LLAMA_ARG_ENDPOINT_METRICS=1
      - VKSERVE_LOG_FORMAT=json
      - VKSERVE_DRAIN_TIMEOUT=120
