global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard treat each job whose name starts with "shoal" as the workers of one model.
  - job_name: shoal
    dns_sd_configs:
      - names: [worker] # Compose's DNS returns the address of every replica
        type: A
        port: 9464
