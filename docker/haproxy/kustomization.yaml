# Hands these files to ../kubernetes, as Kustomize reads no file outside a kustomization's folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: vkserve-haproxy
    files:
      - haproxy.cfg
      - replicas-dns.cfg
