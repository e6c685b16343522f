# Set the image (built from the Dockerfile), the root and the region, then: kubectl apply -f kubernetes.yaml
# Give the service account the worker's IAM policy, or put keys in the secret jobflow-worker,
# which also holds the flows' secrets.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobflow-worker
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobflow-worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jobflow-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobflow-worker
    spec:
      serviceAccountName: jobflow-worker
      # A worker hands its tasks back on SIGTERM; it does not wait for them.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: registry.example.com/jobflow:latest
          args: [worker, --fleet, default, --slots, "4"]
          env:
            - {name: JOBFLOW_ROOT, value: "s3://my-bucket/jobflow"}
            - {name: AWS_REGION, value: us-east-1}
          envFrom:
            - secretRef: {name: jobflow-worker, optional: true}
          resources:
            requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: work, mountPath: /var/lib/jobflow}
      volumes:
        - name: work
          emptyDir: {}
