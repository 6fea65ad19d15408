apiVersion: 1
providers:
  - name: Shoal
    type: file
    options:
      path: /etc/grafana/dashboards
