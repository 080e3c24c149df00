site_name: ordsvm
site_description: Fast, exact support vector machines for ordered levels
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
extra_css: [style.css]
hooks:
  - docs/commands.py
  - docs/native_builds.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            force_inspection: true
            inherited_members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - scorecards.md
      - ratings.md
      - surveys.md
      - scikit-learn.md
      - deployment.md
      - clusters.md
  - Methods:
      - choosing.md
      - mathematics.md
      - baselines.md
      - benchmarks.md
  - Reference:
      - input.md
      - columns.md
      - output.md
      - model-file.md
      - commands.md
      - api.md
  - contributing.md
