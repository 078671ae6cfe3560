# A cluster that Cluster API builds. Apply capi-infrastructure.yaml first.
apiVersion: cluster.upwell.dev/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  provider: capi
  kubernetesVersion: "1.33.4"
  datacenterRef: {kind: DevCluster, name: demo}
  clusterNetwork:
    pods: {cidrBlocks: [192.168.0.0/16]}
    services: {cidrBlocks: [10.96.0.0/12]}
  controlPlaneConfiguration:
    machineGroupRef: {kind: DevMachineTemplate, name: demo}
    apiServerExtraArgs:
      event-ttl: 2h
  workerNodeGroupConfigurations:
    - name: md-0
      count: 2
      machineGroupRef: {kind: DevMachineTemplate, name: demo}
