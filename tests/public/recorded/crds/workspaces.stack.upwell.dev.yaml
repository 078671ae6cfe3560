metadata: {name: workspaces.stack.upwell.dev}
spec:
  group: stack.upwell.dev
  names: {kind: Workspace, listKind: WorkspaceList, plural: workspaces, singular: workspace}
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.image, name: Image, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].status', name: Ready, type: string}
    - {jsonPath: .status.address, name: Address, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              env:
                default: []
                items:
                  properties:
                    name: {maxLength: 256, pattern: '^[A-Za-z_][A-Za-z0-9_.-]*$', type: string}
                    value: {type: string}
                    valueFrom:
                      properties:
                        configMapKeyRef:
                          properties:
                            key: {maxLength: 2048, minLength: 1, type: string}
                            name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                          required: [name, key]
                          type: object
                        secretKeyRef:
                          properties:
                            key: {maxLength: 2048, minLength: 1, type: string}
                            name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                          required: [name, key]
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - {message: set exactly one of secretKeyRef and configMapKeyRef, rule: has(self.secretKeyRef) != has(self.configMapKeyRef)}
                  required: [name]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              envFrom:
                items:
                  properties:
                    configMapRef:
                      properties:
                        name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                        optional: {default: false, type: boolean}
                      required: [name]
                      type: object
                    prefix: {maxLength: 256, pattern: '^[A-Za-z_][A-Za-z0-9_.-]*$', type: string}
                    secretRef:
                      properties:
                        name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                        optional: {default: false, type: boolean}
                      required: [name]
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - {message: set exactly one of secretRef and configMapRef, rule: has(self.secretRef) != has(self.configMapRef)}
                maxItems: 100
                type: array
              flux:
                properties:
                  digest: {maxLength: 2048, minLength: 1, type: string}
                  dir: {default: '', type: string}
                  url: {maxLength: 2048, minLength: 1, type: string}
                required: [url, digest]
                type: object
              git:
                properties:
                  auth:
                    properties:
                      accessToken:
                        properties:
                          literal:
                            properties:
                              value: {type: string}
                            required: [value]
                            type: object
                          secret:
                            properties:
                              key: {maxLength: 2048, minLength: 1, type: string}
                              name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                            required: [name, key]
                            type: object
                          type:
                            enum: [Literal, Secret]
                            type: string
                        required: [type]
                        type: object
                        x-kubernetes-validations:
                        - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                      basicAuth:
                        properties:
                          password:
                            properties:
                              literal:
                                properties:
                                  value: {type: string}
                                required: [value]
                                type: object
                              secret:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              type:
                                enum: [Literal, Secret]
                                type: string
                            required: [type]
                            type: object
                            x-kubernetes-validations:
                            - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                          userName:
                            properties:
                              literal:
                                properties:
                                  value: {type: string}
                                required: [value]
                                type: object
                              secret:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              type:
                                enum: [Literal, Secret]
                                type: string
                            required: [type]
                            type: object
                            x-kubernetes-validations:
                            - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                        required: [userName, password]
                        type: object
                      githubApp:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - {message: is not supported; use accessToken or sshAuth, rule: 'false'}
                      sshAuth:
                        properties:
                          knownHosts:
                            properties:
                              literal:
                                properties:
                                  value: {type: string}
                                required: [value]
                                type: object
                              secret:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              type:
                                enum: [Literal, Secret]
                                type: string
                            required: [type]
                            type: object
                            x-kubernetes-validations:
                            - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                          password:
                            properties:
                              literal:
                                properties:
                                  value: {type: string}
                                required: [value]
                                type: object
                              secret:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              type:
                                enum: [Literal, Secret]
                                type: string
                            required: [type]
                            type: object
                            x-kubernetes-validations:
                            - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                          sshPrivateKey:
                            properties:
                              literal:
                                properties:
                                  value: {type: string}
                                required: [value]
                                type: object
                              secret:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              type:
                                enum: [Literal, Secret]
                                type: string
                            required: [type]
                            type: object
                            x-kubernetes-validations:
                            - {message: 'type Literal takes only literal.value, and type Secret only secret.name and secret.key', rule: has(self.literal) == (self.type == 'Literal') && has(self.secret) == (self.type == 'Secret')}
                        required: [sshPrivateKey]
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - {message: 'set exactly one of accessToken, basicAuth and sshAuth', rule: '[has(self.accessToken), has(self.basicAuth), has(self.sshAuth)].exists_one(given, given)'}
                  dir: {default: '', type: string}
                  ref: {maxLength: 2048, minLength: 1, type: string}
                  shallow: {default: false, type: boolean}
                  url: {maxLength: 2048, minLength: 1, type: string}
                required: [url, ref]
                type: object
              image: {maxLength: 2048, minLength: 1, type: string}
              imagePullPolicy:
                enum: [Always, IfNotPresent, Never]
                type: string
              local:
                properties:
                  dir: {maxLength: 2048, minLength: 1, type: string}
                required: [dir]
                type: object
              podTemplate: {type: object, x-kubernetes-preserve-unknown-fields: true}
              program:
                properties:
                  digest: {maxLength: 2048, minLength: 1, type: string}
                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                required: [name, digest]
                type: object
              projectInfo:
                properties:
                  backend: {maxLength: 2048, minLength: 1, type: string}
                  name: {maxLength: 2048, minLength: 1, type: string}
                  runtime: {maxLength: 2048, minLength: 1, type: string}
                required: [name, runtime]
                type: object
              pulumiLogLevel: {maximum: 11, minimum: 0, type: integer}
              resources: {type: object, x-kubernetes-preserve-unknown-fields: true}
              retryMaxBackoffDurationSeconds: {default: 300, maximum: 31536000, minimum: 1, type: integer}
              secretsRevision: {type: string}
              securityProfile:
                default: restricted
                enum: [restricted, baseline]
                type: string
              serviceAccountName: {default: default, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
              serviceTemplate:
                properties:
                  metadata:
                    default:
                      annotations: {}
                      labels: {}
                    properties:
                      annotations:
                        additionalProperties: {type: string}
                        default: {}
                        type: object
                      labels:
                        additionalProperties: {type: string}
                        default: {}
                        type: object
                    type: object
                type: object
              stacks:
                default: []
                items:
                  properties:
                    config:
                      default: []
                      items:
                        properties:
                          json: {type: boolean}
                          key: {maxLength: 2048, minLength: 1, type: string}
                          path: {type: boolean}
                          secret: {default: false, type: boolean}
                          value: {nullable: true, x-kubernetes-preserve-unknown-fields: true}
                          valueFrom:
                            properties:
                              configMapKeyRef:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                              secretKeyRef:
                                properties:
                                  key: {maxLength: 2048, minLength: 1, type: string}
                                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                                required: [name, key]
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - {message: set exactly one of secretKeyRef and configMapKeyRef, rule: has(self.secretKeyRef) != has(self.configMapKeyRef)}
                        required: [key]
                        type: object
                      type: array
                    create: {default: false, type: boolean}
                    name: {maxLength: 2048, minLength: 1, type: string}
                    secretsProvider: {maxLength: 2048, minLength: 1, type: string}
                  required: [name]
                  type: object
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
            type: object
            x-kubernetes-validations:
            - {message: 'set exactly one of git, flux, local, program and projectInfo', rule: '[has(self.git), has(self.flux), has(self.local), has(self.program), has(self.projectInfo)].exists_one(given, given)'}
          status:
            default: {observedGeneration: -1}
            properties:
              address: {type: string}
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
              logFile: {type: string}
              observedGeneration: {default: -1, type: integer}
              projectInfo:
                properties:
                  backend: {maxLength: 2048, minLength: 1, type: string}
                  name: {maxLength: 2048, minLength: 1, type: string}
                  runtime: {maxLength: 2048, minLength: 1, type: string}
                required: [name, runtime]
                type: object
              pulumiVersion: {type: string}
              waitingSince: {format: date-time, type: string}
            type: object
        required: [spec]
        type: object
        x-kubernetes-validations:
        - {message: metadata.name may have at most 42 characters, rule: size(self.metadata.name) <= 42}
    served: true
    storage: true
    subresources:
      status: {}
