apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: greeter.v1.1.0
spec:
  version: 1.1.0
  installModes:
    - {type: AllNamespaces, supported: true}
  customresourcedefinitions:
    owned:
      - {name: greetings.example.com, kind: Greeting, version: v1}
  install:
    strategy: deployment
    spec:
      clusterPermissions:
        - serviceAccountName: greeter
          rules:
            - {apiGroups: [example.com], resources: [greetings], verbs: [get, list, watch]}
      deployments:
        - name: greeter
          spec:
            selector:
              matchLabels: {app: greeter}
            template:
              metadata:
                labels: {app: greeter}
              spec:
                serviceAccountName: greeter
                containers:
                  - name: manager
                    image: upwell.test/shell # The real node has it.
                    command: [sh, -c, echo greeter 1.1.0; exec httpd -f -p 8080]
