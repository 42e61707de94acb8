apiVersion: apps/v1
kind: Deployment
metadata:
  name: pleat-context
spec:
  replicas: 2
  selector:
    matchLabels: &labels { app.kubernetes.io/name: pleat, app.kubernetes.io/component: context }
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70 # More than shutdown_seconds.
      containers:
        - name: pleat
          image: pleat
          args: [serve, context, --config, /etc/pleat/pleat.toml]
          envFrom:
            - secretRef: { name: pleat }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          startupProbe: { grpc: { port: 50051 }, periodSeconds: 1, failureThreshold: 120 }
          readinessProbe: { grpc: { port: 50051 }, periodSeconds: 2, timeoutSeconds: 2 }
          livenessProbe: { grpc: { port: 50051 }, timeoutSeconds: 5, failureThreshold: 8 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: settings, mountPath: /etc/pleat }
      volumes:
        - { name: settings, configMap: { name: pleat } }
---
apiVersion: v1
kind: Service
metadata:
  name: pleat-context
spec:
  clusterIP: None # gRPC keeps its connections, so clients need every replica's address.
  selector: { app.kubernetes.io/name: pleat, app.kubernetes.io/component: context }
  ports:
    - { name: grpc, port: 50051, appProtocol: grpc }
    - { name: metrics, port: 9464 }
