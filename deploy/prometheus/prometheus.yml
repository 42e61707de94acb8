global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: pleat
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: ["context:9464", "distill:9464"]
