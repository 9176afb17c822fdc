site_name: mammocad
site_description: Finds microcalcifications and masses in mammograms, on the CPU
site_dir: build/site
strict: true
# The site also works from the file system, without a server.
use_directory_urls: false

theme:
  name: material
  font: false  # No requests to a font server.
  features: [content.code.copy, navigation.sections, navigation.top]

hooks: [scripts/mkdocs_hooks.py]
watch: [python/mammocad, README.md, CHANGELOG.md]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_options: {returns_multiple_items: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_bases: false
            show_root_toc_entry: false
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

# scripts/mkdocs_hooks.py generates index.md and changelog.md, and appends the API reference.
nav:
  - Start:
      - Overview: index.md
      - installation.md
      - tutorial.md
  - Detection:
      - command-line.md
      - input.md
      - image-check.md
      - reports.md
      - serve.md
      - studies.md
      - anatomy.md
      - embedding.md
  - Methods:
      - methods.md
      - model-card.md
      - Each published method:
          - methods/tophat-pfcm.md
          - methods/tophat-kmeans.md
          - methods/region-pnn.md
          - methods/wavelet-kmeans.md
          - methods/wavelet-pnn.md
          - methods/texture-fuzzy.md
  - Research:
      - datasets.md
      - evaluation.md
      - trainable-method.md
  - Kernels:
      - filters.md
      - regions.md
      - texture.md
      - learning.md
  - Project:
      - performance.md
      - contributing.md
      - changelog.md
