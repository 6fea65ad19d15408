# kubectl apply -k deploy/kubernetes
# You must provide Kafka, Redis and the Secret named "shoal": see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - page.yaml
  - rebootstrap.yaml
images:
  - name: shoal
    newName: registry.example.com/shoal # where you pushed the image
    newTag: 0.1.0
# The generated name changes with the settings, which restarts the pods.
configMapGenerator:
  - name: shoal
    literals:
      - SHOAL_BROKERS=kafka:9092
      - SHOAL_TOPIC=documents
      - NUMBA_CACHE_DIR=/tmp/numba
