apiVersion: extension.upwell.dev/v1alpha1
kind: ClusterExtension
metadata:
  name: greeter
spec:
  namespace: greeter # Until you create it, the extension is Retrying and says why.
  progressDeadlineMinutes: 30
  source:
    sourceType: Catalog
    catalog:
      packageName: greeter
      channels: [stable]
      version: 1.0.0
