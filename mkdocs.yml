site_name: bothworlds
site_description: Bandit decisions that stay good when outcomes drift, are corrupted or are adversarial
theme:
  name: readthedocs
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/mkdocs_hooks.py]
validation:
  anchors: warn
  omitted_files: warn
not_in_nav: /benchmarks/results/
nav:
  - README.md
  - tutorial.md
  - How-to:
      - how-to/evaluate.md
      - how-to/compare.md
      - how-to/live.md
      - how-to/contextual.md
      - how-to/run-an-experiment.md
      - how-to/serve.md
      - how-to/dashboard.md
      - how-to/continuous.md
      - how-to/environments.md
      - how-to/extend.md
      - how-to/paper.md
      - how-to/reproduce.md
      - how-to/cluster.md
  - Reference:
      - reference/api.md
      - reference/cli.md
      - reference/policies.md
      - reference/files.md
      - reference/http.md
      - reference/store.md
      - benchmarks/README.md
      - CHANGELOG.md
  - Theory:
      - theory/default-policy.md
      - theory/inference.md
      - theory/architecture.md
markdown_extensions:
  - pymdownx.highlight: { use_pygments: false }
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
