# Loader servers. Change the image and the data, and make the two secrets as docs/cloud.md says.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feedbench-loader
spec:
  replicas: 2
  selector:
    matchLabels: {app: feedbench-loader}
  template:
    metadata:
      labels: {app: feedbench-loader}
    spec:
      # Longer than --drain.
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: loader
          image: feedbench
          args:
            - serve
            - --data=s3://my-bucket/train
            - --listen=0.0.0.0:50051
            # A scrape needs HTTPS and the token. See docs/server.md.
            - --metrics=0.0.0.0:9090
            # Half of the container's memory, where the default would be half of the node's.
            - --memory-bytes=16GiB
            - --tls-cert=/certs/server.pem
            - --tls-key=/certs/server.key
            - --token-file=/certs/token
          envFrom:
            - secretRef: {name: feedbench-s3, optional: true}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9090}
          # It listens only once the data is indexed. Kubernetes' gRPC probe cannot speak TLS.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
          resources:
            limits: {cpu: "16", memory: 32Gi}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret: {secretName: feedbench-certs, defaultMode: 0440}
---
# Headless, so that its name stands for every ready loader, and the trainers spread their own load.
apiVersion: v1
kind: Service
metadata:
  name: feedbench-loader
spec:
  clusterIP: None
  selector: {app: feedbench-loader}
  ports:
    - {name: grpc, port: 50051}
