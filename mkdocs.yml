site_name: fastrev
site_description: Fast recommendation and rating prediction from past ratings and review text
use_directory_urls: false # so that the built site also works from a folder, with no server
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the pages load nothing from other sites
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_attribute_values: false

nav:
  - Home: index.md
  - Using fastrev:
      - Tutorial: tutorial.md
      - Which model to pick: choosing.md
      - Data: data.md
      - Recommending: recommending.md
      - Updating a model: updating.md
      - Model files: model-files.md
  - Research:
      - From a model to a paper's table: paper.md
      - Measuring a model: metrics.md
      - Comparisons and studies: studies.md
      - The papers' own recipes: recipes.md
      - Protocols: protocols.md
      - Tables and figures: reports.md
      - Your own embeddings: vectors.md
  - Your own model:
      - Adding a model: extending.md
      - Other libraries' models: other-libraries.md
      - PyTorch models: torch-models.md
      - An inner loop in Numba: numba.md
      - Subclassing Model: subclassing.md
  - The models:
      - Models without a network: models.md
      - Neural models: neural.md
      - Blend: blend.md
  - Measurements:
      - The papers' results: results.md
      - Benchmarks: benchmarks.md
      - Every operation: sweep.md
      - Performance: performance.md
  - API reference:
      - Data: reference/data.md
      - What every model can do: reference/model.md
      - Models without a network: reference/models.md
      - Neural models: reference/neural.md
      - Evaluation and studies: reference/studies.md
      - Writing a model: reference/extending.md
      - Errors and warnings: reference/errors.md
  - Working on fastrev:
      - Architecture: architecture.md
      - Development: development.md
      - Platforms: platforms.md
      - Changelog: changelog.md
