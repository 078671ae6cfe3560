metadata: {name: clusterversions.release.upwell.dev}
spec:
  group: release.upwell.dev
  names: {kind: ClusterVersion, listKind: ClusterVersionList, plural: clusterversions, singular: clusterversion}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .status.desired.version, name: Version, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Available")].status', name: Available, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].status', name: Progressing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Failing")].status', name: Failing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].reason', name: Reason, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].message', name: Message, priority: 1, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              capabilities:
                default:
                  additionalEnabledCapabilities: []
                properties:
                  additionalEnabledCapabilities:
                    default: []
                    items: {type: string}
                    type: array
                  baselineCapabilitySet:
                    enum: [None, v4.11, v4.12, v4.13, v4.14, v4.15, v4.16, v4.17, v4.18, vCurrent]
                    type: string
                type: object
              desiredUpdate:
                properties:
                  force: {default: false, type: boolean}
                  image:
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - {message: 'name a folder or configmap://NAMESPACE/NAME, in letters, digits and . / _ : @ + -', rule: 'self.matches(''^[A-Za-z0-9./_][A-Za-z0-9./_:@+-]*$'')'}
                  version: {type: string}
                required: [image]
                type: object
              excludeIdentifier: {maxLength: 63, pattern: '^[A-Za-z0-9][A-Za-z0-9._-]*$', type: string}
              featureGates:
                default: []
                items: {type: string}
                type: array
              featureSet:
                default: Default
                enum: [Default, TechPreviewNoUpgrade, DevPreviewNoUpgrade, CustomNoUpgrade, OKD]
                type: string
              overrides:
                default: []
                items:
                  properties:
                    group: {default: '', type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {default: '', type: string}
                    unmanaged: {type: boolean}
                  required: [kind, name, unmanaged]
                  type: object
                type: array
              profile: {default: self-managed-high-availability, maxLength: 63, pattern: '^[A-Za-z0-9][A-Za-z0-9._-]*$', type: string}
              timeouts:
                default: {degradedSeconds: 2400, slowSeconds: 1800}
                properties:
                  degradedSeconds: {default: 2400, maximum: 31536000, minimum: 1, type: integer}
                  slowSeconds: {default: 1800, maximum: 31536000, minimum: 1, type: integer}
                type: object
            required: [desiredUpdate]
            type: object
          status:
            default: {observedGeneration: -1}
            properties:
              capabilities:
                properties:
                  enabledCapabilities:
                    items: {type: string}
                    type: array
                  knownCapabilities:
                    items: {type: string}
                    type: array
                  manifestsLeftOut: {type: integer}
                type: object
              completedJobs:
                items:
                  properties:
                    hash: {type: string}
                    object:
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                      required: [apiVersion, kind, name]
                      type: object
                  required: [object, hash]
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
              desired:
                properties:
                  image: {type: string}
                  version: {type: string}
                required: [version, image]
                type: object
              failure: {type: the contract's failure tree}
              history:
                items:
                  properties:
                    acceptedRisks: {type: string}
                    completionTime: {format: date-time, type: string}
                    image: {type: string}
                    startedTime: {format: date-time, type: string}
                    state:
                      enum: [Partial, Completed]
                      type: string
                    version: {type: string}
                  required: [state, version, image, startedTime]
                  type: object
                type: array
              observedGeneration: {default: -1, type: integer}
              pending:
                items:
                  properties:
                    effect:
                      enum: [Fail, FailAfterInterval, None, Report]
                      type: string
                    file: {type: string}
                    message: {type: string}
                    object:
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                      required: [apiVersion, kind, name]
                      type: object
                    reason: {type: string}
                    since: {format: date-time, type: string}
                  required: [object, file, reason, message, effect, since]
                  type: object
                type: array
              progress:
                properties:
                  done: {type: integer}
                  mode:
                    enum: [Initializing, Updating, Reconciling]
                    type: string
                  total: {type: integer}
                required: [mode, done, total]
                type: object
              versionHash: {type: string}
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {message: a cluster has one ClusterVersion; name it 'version', rule: self.metadata.name == 'version'}
    served: true
    storage: true
    subresources:
      status: {}
