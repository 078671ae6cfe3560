metadata: {name: clusters.cluster.upwell.dev}
spec:
  group: cluster.upwell.dev
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    shortNames: [ucl]
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.provider, name: Provider, type: string}
    - {jsonPath: .status.kubernetesVersion, name: Version, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].status', name: Ready, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].reason', name: Reason, type: string}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    - {jsonPath: .status.phase, name: Phase, priority: 1, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].message', name: Message, priority: 1, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              clusterNetwork:
                properties:
                  pods:
                    properties:
                      cidrBlocks:
                        default: []
                        items: {maxLength: 253, minLength: 1, type: string}
                        maxItems: 100
                        type: array
                    type: object
                  services:
                    properties:
                      cidrBlocks:
                        default: []
                        items: {maxLength: 253, minLength: 1, type: string}
                        maxItems: 100
                        type: array
                    type: object
                type: object
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              controlPlaneConfiguration:
                default:
                  apiServerExtraArgs: {}
                  count: 1
                properties:
                  apiServerExtraArgs:
                    additionalProperties: {type: string}
                    default: {}
                    maxProperties: 100
                    type: object
                  count: {default: 1, maximum: 10000, minimum: 0, type: integer}
                  endpoint:
                    properties:
                      host: {maxLength: 253, minLength: 1, type: string}
                      port: {maximum: 65535, minimum: 1, type: integer}
                    required: [host]
                    type: object
                    x-kubernetes-validations:
                    - {message: is immutable, rule: self == oldSelf}
                  machineGroupRef:
                    properties:
                      apiGroup: {default: infrastructure.cluster.x-k8s.io, maxLength: 253, minLength: 1, type: string}
                      kind: {maxLength: 253, minLength: 1, type: string}
                      name: {maxLength: 253, minLength: 1, type: string}
                    required: [kind, name]
                    type: object
                type: object
              datacenterRef:
                properties:
                  apiGroup: {default: infrastructure.cluster.x-k8s.io, maxLength: 253, minLength: 1, type: string}
                  kind: {maxLength: 253, minLength: 1, type: string}
                  name: {maxLength: 253, minLength: 1, type: string}
                required: [kind, name]
                type: object
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              kubernetesVersion: {maxLength: 253, minLength: 1, type: string}
              progressDeadlineSeconds: {maximum: 2147483647, minimum: 1, type: integer}
              provider:
                default: local
                enum: [local, capi]
                type: string
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              realNodes:
                type: boolean
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              restoreFrom: {maxLength: 253, minLength: 1, type: string}
              workerNodeGroupConfigurations:
                default: []
                items:
                  properties:
                    count: {default: 1, maximum: 10000, minimum: 0, type: integer}
                    images:
                      items: {maxLength: 512, pattern: '^[A-Za-z0-9][-A-Za-z0-9_.:/@]*$', type: string}
                      maxItems: 32
                      type: array
                    kubernetesVersion: {maxLength: 253, minLength: 1, type: string}
                    labels:
                      additionalProperties: {type: string}
                      default: {}
                      maxProperties: 100
                      type: object
                    machineGroupRef:
                      properties:
                        apiGroup: {default: infrastructure.cluster.x-k8s.io, maxLength: 253, minLength: 1, type: string}
                        kind: {maxLength: 253, minLength: 1, type: string}
                        name: {maxLength: 253, minLength: 1, type: string}
                      required: [kind, name]
                      type: object
                    name: {maxLength: 253, minLength: 1, type: string}
                    taints:
                      items:
                        properties:
                          effect:
                            enum: [NoSchedule, PreferNoSchedule, NoExecute]
                            type: string
                          key: {maxLength: 317, minLength: 1, type: string}
                          value: {default: '', maxLength: 63, type: string}
                        required: [key, effect]
                        type: object
                      maxItems: 64
                      type: array
                  required: [name]
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
            required: [kubernetesVersion]
            type: object
          status:
            default: {observedGeneration: -1}
            properties:
              backups:
                items:
                  properties:
                    kubernetesVersion: {type: string}
                    name: {type: string}
                    time: {format: date-time, type: string}
                  required: [name, kubernetesVersion, time]
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    reason: {type: string}
                    status:
                      enum: ['True', 'False', Unknown]
                      type: string
                    type: {type: string}
                  required: [type, status]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              contract: {type: string}
              endpoint: {type: string}
              failure: {type: the contract's failure tree}
              failureMessage: {type: string}
              failureReason: {type: string}
              kubeconfigSecretRef:
                properties:
                  name: {type: string}
                required: [name]
                type: object
              kubernetesVersion: {type: string}
              observedGeneration: {default: -1, type: integer}
              phase: {type: string}
              phaseStartTime: {format: date-time, type: string}
              reconciledGeneration: {type: integer}
              restoredFrom: {type: string}
              waitingSince: {format: date-time, type: string}
              workerVersions:
                additionalProperties: {type: string}
                type: object
            type: object
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {fieldPath: .spec.controlPlaneConfiguration.endpoint, message: is immutable, rule: (has(self.spec) && has(self.spec.controlPlaneConfiguration) && has(self.spec.controlPlaneConfiguration.endpoint)) == (has(oldSelf.spec) && has(oldSelf.spec.controlPlaneConfiguration) && has(oldSelf.spec.controlPlaneConfiguration.endpoint))}
        - {fieldPath: .spec.datacenterRef, message: is immutable, rule: (has(self.spec) && has(self.spec.datacenterRef)) == (has(oldSelf.spec) && has(oldSelf.spec.datacenterRef))}
        - {fieldPath: .spec.clusterNetwork, message: is immutable, rule: (has(self.spec) && has(self.spec.clusterNetwork)) == (has(oldSelf.spec) && has(oldSelf.spec.clusterNetwork))}
        - {fieldPath: .spec.realNodes, message: is immutable, rule: (has(self.spec) && has(self.spec.realNodes)) == (has(oldSelf.spec) && has(oldSelf.spec.realNodes))}
    served: true
    storage: true
    subresources:
      status: {}
