# Not applied: the update waits here until the component reports these versions.
apiVersion: release.upwell.dev/v1alpha1
kind: ClusterOperator
metadata:
  name: greeter
  annotations:
    include.release.openshift.io/self-managed-high-availability: "true"
status:
  versions:
    - name: operator
      version: 1.1.0
  relatedObjects:
    - resource: namespaces
      name: greeter
