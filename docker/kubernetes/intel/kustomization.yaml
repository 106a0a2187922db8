# One Intel GPU for each replica. Needs Intel's device plugin. With the xe driver, write xe for i915 in gpu.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: gpu.yaml
