host: http://localhost:8080

run_config:
  image: flights:1.0
  namespace: default
  experiment_name: flights
  description: Predicts which flights out of New York arrive late
  cron_expression: "@weekly"
  resources:
    __default__:
      requests: {cpu: 100m, memory: 512Mi}
