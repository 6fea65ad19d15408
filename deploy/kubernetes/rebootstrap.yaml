apiVersion: batch/v1
kind: CronJob
metadata:
  name: shoal-rebootstrap
spec:
  schedule: "0 */6 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 10800
      template:
        metadata:
          labels: { app.kubernetes.io/name: shoal, app.kubernetes.io/component: rebootstrap }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false # service links set SHOAL_* variables, which would be read as settings
          securityContext:
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          volumes:
            - { name: tmp, emptyDir: {} }
          containers:
            - name: rebootstrap
              image: shoal
              args: [bootstrap, --from-store]
              envFrom:
                - configMapRef: { name: shoal }
                - secretRef: { name: shoal }
              resources:
                requests: { cpu: "1", memory: 2Gi }
                limits: { memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: tmp, mountPath: /tmp }
