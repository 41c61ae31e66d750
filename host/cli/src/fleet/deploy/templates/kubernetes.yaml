apiVersion: v1
kind: Service
metadata: {name: "@NAME@", namespace: "@NAMESPACE@"}
spec:
  selector: {app.kubernetes.io/name: "@NAME@"}
  ports:
    - {name: http, port: 7411, targetPort: http}
---
# Each replica keeps a volume, for the files that tools write, their undo data and compiled code.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: "@NAME@", namespace: "@NAMESPACE@"}
spec:
  serviceName: "@NAME@"
  replicas: @REPLICAS@
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: "@NAME@"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "@NAME@"}
    spec:
      automountServiceAccountToken: false
      # They would become variables, such as TOOLCELL_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: @GRACE@
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: toolcell
          image: "@IMAGE@"
          imagePullPolicy: Always
          ports:
            - {name: http, containerPort: 7411}
          env:@LIST@
@each             - {name: "@VARIABLE@", valueFrom: {secretKeyRef: {name: "@NAME@", key: "@VARIABLE@"}}}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          # Requests still come for a moment after a pod has left the Service.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/toolcell}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
