global: {scrape_interval: 15s}
rule_files: [../config/monitoring/alerts.yaml]
scrape_configs:
  - job_name: tine-payments
    static_configs:
      - targets: ["tine:9480"]
