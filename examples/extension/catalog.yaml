apiVersion: extension.upwell.dev/v1alpha1
kind: ClusterCatalog
metadata:
  name: examples
spec:
  source:
    type: Directory
    directory:
      path: catalog # under --content-root
      pollIntervalMinutes: 1
