# One NVIDIA GPU for each replica. Needs NVIDIA's device plugin, and nodes whose driver includes Vulkan.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: gpu.yaml
