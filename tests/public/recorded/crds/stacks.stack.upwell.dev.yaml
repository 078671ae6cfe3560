metadata: {name: stacks.stack.upwell.dev}
spec:
  group: stack.upwell.dev
  names: {kind: Stack, listKind: StackList, plural: stacks, singular: stack}
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - {jsonPath: .spec.stack, name: Stack, priority: 1, type: string}
    - {jsonPath: .status.lastUpdate.state, name: Last Update, type: string}
    - {jsonPath: .status.lastUpdate.lastResyncTime, name: Age, type: date}
    - {jsonPath: .status.lastUpdate.lastAttemptedCommit, name: Last Commit, priority: 1, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Ready")].status', name: Ready, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Reconciling")].reason', name: Reconciling, type: string}
    - {jsonPath: '.status.conditions[?(@.type=="Stalled")].reason', name: Stalled, type: string}
    - {jsonPath: .status.lastUpdate.permalink, name: Permalink, type: string}
    - {jsonPath: .status.message, name: Message, type: string}
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            properties:
              accessTokenSecret:
                type: string
                x-kubernetes-validations:
                - {message: 'is deprecated; use envRefs, or envFrom in workspaceTemplate.spec', rule: 'false'}
              backend: {maxLength: 2048, minLength: 1, type: string}
              branch: {maxLength: 2048, minLength: 1, type: string}
              commit: {pattern: '^[0-9a-fA-F]{7,64}$', type: string}
              config:
                default: {}
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configRef:
                additionalProperties:
                  properties:
                    json: {type: boolean}
                    key: {maxLength: 2048, minLength: 1, type: string}
                    name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                    path: {type: boolean}
                  required: [name, key]
                  type: object
                type: object
              continueResyncOnCommitMatch: {default: false, type: boolean}
              destroyOnFinalize: {default: false, type: boolean}
              envRefs:
                additionalProperties:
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
                default: {}
                type: object
              envSecrets:
                items: {type: string}
                type: array
                x-kubernetes-validations:
                - {message: 'is deprecated; use envRefs, or envFrom in workspaceTemplate.spec', rule: 'false'}
              environment:
                items: {type: string}
                type: array
                x-kubernetes-validations:
                - {message: is not supported; name it in Pulumi.STACK.yaml, rule: 'false'}
              envs:
                items: {type: string}
                type: array
                x-kubernetes-validations:
                - {message: 'is deprecated; use envRefs, or envFrom in workspaceTemplate.spec', rule: 'false'}
              expectNoRefreshChanges: {type: boolean}
              fluxSource:
                properties:
                  dir: {maxLength: 2048, minLength: 1, type: string}
                  sourceRef:
                    properties:
                      apiVersion: {maxLength: 64, pattern: '^source\.toolkit\.fluxcd\.io/v[0-9a-z]+$', type: string}
                      kind: {maxLength: 63, pattern: '^[A-Z][A-Za-z0-9]*$', type: string}
                      name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                    required: [apiVersion, kind, name]
                    type: object
                required: [sourceRef]
                type: object
              gitAuth:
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
              gitAuthSecret:
                type: string
                x-kubernetes-validations:
                - {message: is deprecated; use gitAuth, rule: 'false'}
              maxUpdateFailures: {default: 3, minimum: 1, type: integer}
              prerequisites:
                default: []
                items:
                  properties:
                    name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                    requirement:
                      properties:
                        succeededWithinDuration: {maxLength: 32, pattern: '^(0|(([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|h|m|s))+)$', type: string}
                      type: object
                  required: [name]
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys: [name]
                x-kubernetes-list-type: map
              preview: {default: false, type: boolean}
              programRef:
                properties:
                  name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                required: [name]
                type: object
              projectRepo: {maxLength: 2048, minLength: 1, type: string}
              refresh: {default: false, type: boolean}
              repoDir: {maxLength: 2048, minLength: 1, type: string}
              resyncFrequencySeconds: {default: 60, maximum: 31536000, minimum: 1, type: integer}
              retryMaxBackoffDurationSeconds: {default: 300, maximum: 31536000, minimum: 1, type: integer}
              retryOnUpdateConflict:
                type: boolean
                x-kubernetes-validations:
                - {message: a locked stack is always retried, rule: self}
              runProgram:
                type: boolean
                x-kubernetes-validations:
                - {message: is not supported, rule: '!self'}
              secrets:
                additionalProperties: {type: string}
                type: object
                x-kubernetes-validations:
                - {message: is deprecated; use secretsRef, rule: 'false'}
              secretsProvider: {maxLength: 2048, minLength: 1, type: string}
              secretsRef:
                additionalProperties:
                  properties:
                    literal:
                      properties:
                        value: {type: string}
                      required: [value]
                      type: object
                    path: {type: boolean}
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
                default: {}
                type: object
              serviceAccountName: {default: default, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
              shallow: {default: false, type: boolean}
              stack:
                maxLength: 320
                type: string
                x-kubernetes-validations:
                - {message: 'write it like dev or acme/shop/dev: letters, digits, ''_'', ''.'' and ''-'', with no ''-'' at the start', rule: 'self.matches(''^[A-Za-z0-9_.][A-Za-z0-9_.-]*(/[A-Za-z0-9_.][A-Za-z0-9_.-]*){0,2}$'')'}
              targetDependents: {default: false, type: boolean}
              targets:
                default: []
                items: {maxLength: 2048, minLength: 1, type: string}
                type: array
              updateTemplate:
                properties:
                  metadata:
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
                  spec:
                    default: {}
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              useLocalStackOnly: {default: false, type: boolean}
              workspaceReclaimPolicy:
                default: Retain
                enum: [Retain, Delete]
                type: string
              workspaceTemplate:
                properties:
                  metadata:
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
                  spec:
                    default: {}
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            required: [stack]
            type: object
            x-kubernetes-validations:
            - {message: 'set exactly one of programRef, projectRepo, fluxSource and workspaceTemplate.spec.local', rule: '[has(self.programRef), has(self.projectRepo), has(self.fluxSource)].filter(given, given).size() in (has(self.workspaceTemplate) ? [0, 1] : [1])'}
            - {message: expectNoRefreshChanges needs refresh, rule: '!has(self.expectNoRefreshChanges) || !self.expectNoRefreshChanges || self.refresh'}
            - {message: 'with projectRepo, set exactly one of branch and commit', rule: '!has(self.projectRepo) || has(self.branch) != has(self.commit)'}
            - {message: 'branch, commit and repoDir need projectRepo', rule: 'has(self.projectRepo) || !(true in [has(self.branch), has(self.commit), has(self.repoDir)])'}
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
              currentUpdate:
                properties:
                  commit: {type: string}
                  generation: {type: integer}
                  inputsHash: {type: string}
                  name: {type: string}
                  reconcileRequest: {type: string}
                  source:
                    properties:
                      flux:
                        properties:
                          digest: {maxLength: 2048, minLength: 1, type: string}
                          dir: {type: string}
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
                          dir: {type: string}
                          ref: {maxLength: 2048, minLength: 1, type: string}
                          shallow: {type: boolean}
                          url: {maxLength: 2048, minLength: 1, type: string}
                        required: [url, ref]
                        type: object
                      local:
                        properties:
                          dir: {maxLength: 2048, minLength: 1, type: string}
                        required: [dir]
                        type: object
                      program:
                        properties:
                          digest: {maxLength: 2048, minLength: 1, type: string}
                          name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                        required: [name, digest]
                        type: object
                    type: object
                  type:
                    enum: [up, preview, refresh, destroy]
                    type: string
                required: [name, type, generation, inputsHash]
                type: object
              deployedSource:
                properties:
                  flux:
                    properties:
                      digest: {maxLength: 2048, minLength: 1, type: string}
                      dir: {type: string}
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
                      dir: {type: string}
                      ref: {maxLength: 2048, minLength: 1, type: string}
                      shallow: {type: boolean}
                      url: {maxLength: 2048, minLength: 1, type: string}
                    required: [url, ref]
                    type: object
                  local:
                    properties:
                      dir: {maxLength: 2048, minLength: 1, type: string}
                    required: [dir]
                    type: object
                  program:
                    properties:
                      digest: {maxLength: 2048, minLength: 1, type: string}
                      name: {maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$', type: string}
                    required: [name, digest]
                    type: object
                type: object
              failure: {type: the contract's failure tree}
              lastUpdate:
                properties:
                  changes:
                    items: {type: string}
                    type: array
                  countedFailures: {type: integer}
                  failures: {type: integer}
                  generation: {type: integer}
                  inputsHash: {type: string}
                  lastAttemptedCommit: {type: string}
                  lastResyncTime: {format: date-time, type: string}
                  lastSuccessfulCommit: {type: string}
                  message: {type: string}
                  name: {type: string}
                  permalink: {type: string}
                  reason: {type: string}
                  reconcileRequest: {type: string}
                  state:
                    enum: [succeeded, failed]
                    type: string
                  type:
                    enum: [up, preview, refresh, destroy]
                    type: string
                required: [name, type, state, generation, inputsHash, lastResyncTime]
                type: object
              message: {type: string}
              observedGeneration: {default: -1, type: integer}
              observedReconcileRequest: {type: string}
              outputs: {type: object, x-kubernetes-preserve-unknown-fields: true}
              outputsRevision: {type: string}
              projectInfo:
                properties:
                  backend: {maxLength: 2048, minLength: 1, type: string}
                  name: {maxLength: 2048, minLength: 1, type: string}
                  runtime: {maxLength: 2048, minLength: 1, type: string}
                required: [name, runtime]
                type: object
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
