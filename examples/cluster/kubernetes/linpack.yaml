# Linpack on four pods, for Kubernetes 1.33 or later. It needs no operator.
# NOT RUN: this file is checked against Kubernetes' schema, but has never been applied.
#
#   ssh-keygen -t ed25519 -N '' -f key
#   kubectl create secret generic linpack-ssh --from-file=key
#   kubectl apply -f linpack.yaml       # with your image, built from the Containerfile
#   kubectl logs -f -l job-name=linpack,batch.kubernetes.io/job-completion-index=0

# Gives the pods their names, linpack-0.linpack and so on.
apiVersion: v1
kind: Service
metadata:
  name: linpack
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: linpack
---
apiVersion: batch/v1
kind: Job
metadata:
  name: linpack
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  # The job is done when mpirun is. The other pods only serve SSH.
  successPolicy:
    rules:
      - succeededIndexes: "0"
  template:
    spec:
      subdomain: linpack
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              job-name: linpack
      containers:
        - name: linpack
          image: registry.example/tilewright-linpack
          # The matrix takes 8 N^2 bytes in all: 3 GiB in each pod.
          args: ["--size", "40000", "--grid", "2x2"]
          env:
            - name: PODS
              value: "4"
            - name: OMP_NUM_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: limits.cpu
          resources:
            limits:
              cpu: "4"
              memory: 5Gi
          volumeMounts:
            - name: ssh-key
              mountPath: /secret
              readOnly: true
      volumes:
        - name: ssh-key
          secret:
            secretName: linpack-ssh
            defaultMode: 288 # 0440
