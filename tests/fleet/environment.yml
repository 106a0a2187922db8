# The programs that check the deployment files. scripts/install-env installs them into .env/deploy.
# HAProxy and Prometheus come from Debian, as conda-forge's Prometheus has no promtool.
channels:
  - conda-forge
dependencies:
  - actionlint=1.7.12
  - docker-compose=5.5.1
  - kustomize=5.8.1
