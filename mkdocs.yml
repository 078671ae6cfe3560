site_name: upwell
site_description: Kubernetes operators whose failures rise to the object you are looking at
strict: true
watch: [README.md, scripts, src]

theme:
  name: material
  font: false # The default fonts are fetched from a third party.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}

# scripts/manual.py makes the reference, and adds each page that is not named here.
hooks: [scripts/manual.py]
nav:
  - Home: index.md
  - tutorial.md
  - from-kopf.md
  - from-controller-runtime.md
  - Writing an operator: [contract.md, handlers.md, children.md, selecting.md, models.md, webhooks.md, versions.md, testing.md, explore.md, local.md, real-node.md]
  - Running it: [running.md, deploying.md, connecting.md, upgrading.md]
  - Diagnosing: [why.md, wait.md, lint.md, health.md, rules.md, mcp.md]
  - Operators: []
  - Reference: []
  - About: [comparison.md, limits.md, performance.md, architecture.md]

validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [scripts/docstring_examples.py]
            filters: ["!^_"]
            heading_level: 2
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
