# Scrapes vkserve, which needs --metrics. The rules and the dashboard expect the job to be called vkserve.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: vkserve
    # With --api-key:
    # authorization:
    #   credentials_file: /run/secrets/vkserve-key
    static_configs:
      # Each replica, and not HAProxy, which would give another one's counters every time.
      - targets: ["vkserve:8080"]
