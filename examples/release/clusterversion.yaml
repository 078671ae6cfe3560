apiVersion: release.upwell.dev/v1alpha1
kind: ClusterVersion
metadata:
  name: version
spec:
  desiredUpdate:
    image: 1.0.0 # a folder in releases/
  featureGates:
    - ReconciliationIssuesCondition
