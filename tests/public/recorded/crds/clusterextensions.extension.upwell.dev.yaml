metadata: {name: clusterextensions.extension.upwell.dev}
spec:
  group: extension.upwell.dev
  names: {kind: ClusterExtension, listKind: ClusterExtensionList, plural: clusterextensions, singular: clusterextension}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .status.install.bundle.name, name: Installed Bundle, type: string}
    - {jsonPath: .status.install.bundle.version, name: Version, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Installed")].status', name: Installed, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].status', name: Progressing, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Progressing")].reason', name: Reason, type: string}
    - {jsonPath: .metadata.creationTimestamp, name: Age, type: date}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              config:
                default:
                  configType: Inline
                  inline: {}
                properties:
                  configType:
                    default: Inline
                    enum: [Inline]
                    type: string
                  inline:
                    default: {}
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              install:
                default:
                  preflight:
                    crdUpgradeSafety: {enforcement: Strict}
                properties:
                  collisionProtection:
                    enum: [Prevent, IfNoController]
                    type: string
                  preflight:
                    default:
                      crdUpgradeSafety: {enforcement: Strict}
                    properties:
                      crdUpgradeSafety:
                        default: {enforcement: Strict}
                        properties:
                          enforcement:
                            default: Strict
                            enum: [Strict, None]
                            type: string
                        type: object
                    type: object
                type: object
              namespace:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - {message: is immutable, rule: self == oldSelf}
              progressDeadlineMinutes: {maximum: 720, minimum: 1, type: integer}
              serviceAccount:
                properties:
                  name: {maxLength: 253, minLength: 1, type: string}
                required: [name]
                type: object
              source:
                properties:
                  catalog:
                    properties:
                      channels:
                        default: []
                        items: {maxLength: 253, minLength: 1, type: string}
                        maxItems: 256
                        type: array
                      packageName:
                        maxLength: 253
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - {message: is immutable, rule: self == oldSelf}
                      selector:
                        default:
                          matchExpressions: []
                          matchLabels: {}
                        properties:
                          matchExpressions:
                            default: []
                            items:
                              properties:
                                key: {type: string}
                                operator:
                                  enum: [In, NotIn, Exists, DoesNotExist]
                                  type: string
                                values:
                                  default: []
                                  items: {type: string}
                                  type: array
                              required: [key, operator]
                              type: object
                            type: array
                          matchLabels:
                            additionalProperties: {type: string}
                            default: {}
                            type: object
                        type: object
                      upgradeConstraintPolicy:
                        default: CatalogProvided
                        enum: [CatalogProvided, SelfCertified]
                        type: string
                      version: {maxLength: 64, type: string}
                    required: [packageName]
                    type: object
                  sourceType:
                    default: Catalog
                    enum: [Catalog]
                    type: string
                required: [catalog]
                type: object
            required: [namespace, source]
            type: object
          status:
            default: {observedGeneration: -1}
            properties:
              activeRevisions:
                items:
                  properties:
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
                    name: {type: string}
                  required: [name]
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
              failure: {type: the contract's failure tree}
              install:
                properties:
                  bundle:
                    properties:
                      name: {type: string}
                      version: {type: string}
                    required: [name, version]
                    type: object
                required: [bundle]
                type: object
              lastRevision: {type: integer}
              observedGeneration: {default: -1, type: integer}
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {message: 'the name goes into a label, so it has at most 63 characters', rule: size(self.metadata.name) <= 63}
    served: true
    storage: true
    subresources:
      status: {}
