# What capi.yaml refers to, for Cluster API's development provider. Yours may be an AWSCluster and an AWSMachineTemplate.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevCluster
metadata:
  name: demo
spec:
  backend:
    inMemory: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: demo
spec:
  template:
    spec:
      backend:
        inMemory: {}
