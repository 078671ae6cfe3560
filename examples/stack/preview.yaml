# One run by hand, in the Workspace that the Stack of program.yaml has made.
apiVersion: stack.upwell.dev/v1alpha1
kind: Update
metadata:
  name: hello-preview
spec:
  workspaceName: hello
  stackName: dev
  type: preview
  expectNoChanges: true
  ttlAfterCompleted: 1h
