# One job on two nodes of eight GPUs. A pod takes a whole node, because NCCL uses NVLink only within one.
# For other counts, change all three 2s, or both 8s.
apiVersion: batch/v1
kind: Job
metadata:
  name: feedbench-trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # A rank that started again could not rejoin the others.
  backoffLimit: 0
  template:
    metadata:
      labels: {app: feedbench-trainer}
    spec:
      subdomain: feedbench-trainer
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: trainer
          image: feedbench:cuda
          # It starts a rank for each GPU.
          command:
            - torchrun
            - --nnodes=2
            - --nproc_per_node=8
            - --node_rank=$(NODE_RANK)
            - --master_addr=feedbench-trainer-0.feedbench-trainer
            - --no_python
            - feedbench
          args:
            - run
            - --data=s3://my-bucket/train
            - --model=resnet50
            - --batch-size=256
            - --duration=30s
            - --server=feedbench-loader:50051
            - --tls-ca=/certs/ca.pem
            # For the loaders, and for the rendezvous at rank 0.
            - --token-file=/certs/token
          env:
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          envFrom:
            - secretRef: {name: feedbench-s3, optional: true}
          resources:
            limits: {cpu: "90", memory: 512Gi, nvidia.com/gpu: 8}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
            # NCCL needs more than a container's 64 MB.
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: certs
          secret:
            secretName: feedbench-certs
            defaultMode: 0440
            items: [{key: ca.pem, path: ca.pem}, {key: token, path: token}]
        - name: shared-memory
          emptyDir: {medium: Memory}
---
# Gives rank 0 its name.
apiVersion: v1
kind: Service
metadata:
  name: feedbench-trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: feedbench-trainer}
