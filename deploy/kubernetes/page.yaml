apiVersion: apps/v1
kind: Deployment
metadata:
  name: shoal-page
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: page }
  template:
    metadata:
      labels: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: page }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # service links set SHOAL_* variables, which would be read as settings
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: tmp, emptyDir: {} }
      containers:
        - name: page
          image: shoal
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: { name: shoal }
            - secretRef: { name: shoal }
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe: # allows time for a new pod to compile the numba kernels
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
---
apiVersion: v1
kind: Service
metadata:
  name: shoal-page
spec:
  selector: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: page }
  ports:
    - { name: http, port: 80, targetPort: http }
