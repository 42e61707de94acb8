apiVersion: 1
providers:
  - name: Pleat
    type: file
    options:
      path: /etc/grafana/dashboards
