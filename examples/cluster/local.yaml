# A real etcd and API server on the operator's host, and two simulated nodes.
apiVersion: cluster.upwell.dev/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: "1.33"
  controlPlaneConfiguration:
    apiServerExtraArgs:
      event-ttl: 2h
  workerNodeGroupConfigurations:
    - name: pool
      count: 2
      labels:
        tier: web
