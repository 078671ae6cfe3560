metadata: {name: clustercatalogs.extension.upwell.dev}
spec:
  group: extension.upwell.dev
  names: {kind: ClusterCatalog, listKind: ClusterCatalogList, plural: clustercatalogs, singular: clustercatalog}
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .status.lastUnpacked, name: LastUnpacked, type: date}
    - {jsonPath: '.status.conditions[?(@.type=="Serving")].status', name: Serving, type: string}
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
              availabilityMode:
                default: Available
                enum: [Available, Unavailable]
                type: string
              priority: {default: 0, maximum: 2147483647, minimum: -2147483648, type: integer}
              source:
                properties:
                  directory:
                    properties:
                      path: {maxLength: 1000, minLength: 1, type: string}
                      pollIntervalMinutes: {maximum: 2147483647, minimum: 1, type: integer}
                    required: [path]
                    type: object
                  image:
                    properties:
                      pollIntervalMinutes: {maximum: 2147483647, minimum: 1, type: integer}
                      ref: {maxLength: 1000, minLength: 1, type: string}
                    required: [ref]
                    type: object
                    x-kubernetes-validations:
                    - {message: 'a digest never changes: drop the poll', rule: '!has(self.pollIntervalMinutes) || !self.ref.contains(''@'')'}
                  type:
                    enum: [Image, Directory]
                    type: string
                required: [type]
                type: object
                x-kubernetes-validations:
                - {message: 'set image when type is Image, and only then', rule: (self.type == 'Image') == has(self.image)}
                - {message: 'set directory when type is Directory, and only then', rule: (self.type == 'Directory') == has(self.directory)}
            required: [source]
            type: object
          status:
            default: {observedGeneration: -1}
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
                x-kubernetes-list-map-keys: [type]
                x-kubernetes-list-type: map
              contract: {type: string}
              failure: {type: the contract's failure tree}
              lastUnpacked: {format: date-time, type: string}
              observedGeneration: {default: -1, type: integer}
              resolvedSource:
                properties:
                  directory:
                    properties:
                      digest: {type: string}
                    required: [digest]
                    type: object
                  image:
                    properties:
                      ref: {type: string}
                    required: [ref]
                    type: object
                  type:
                    enum: [Image, Directory]
                    type: string
                required: [type]
                type: object
              skipped:
                items: {type: string}
                type: array
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
    served: true
    storage: true
    subresources:
      status: {}
