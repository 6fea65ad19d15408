apiVersion: apps/v1
kind: Deployment
metadata:
  name: shoal-worker
spec:
  replicas: 2 # replicas beyond the input topic's partition count are idle
  selector:
    matchLabels: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      terminationGracePeriodSeconds: 45 # a graceful shutdown takes up to 30 s
      automountServiceAccountToken: false
      enableServiceLinks: false # service links set SHOAL_* variables, which would be read as settings
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
      containers:
        - name: worker
          image: shoal
          args: [worker]
          envFrom:
            - configMapRef: { name: shoal }
            - secretRef: { name: shoal }
          ports:
            - { name: metrics, containerPort: 9464 }
          startupProbe: # allows time for a new pod to compile the numba kernels
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
