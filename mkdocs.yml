# Zensical reads this file. `make site` first collects the pages in docs_dir.
site_name: fastidx
docs_dir: build/docs
site_dir: build/site
use_directory_urls: false # so that its links also work without a server
strict: true

theme:
  font: false
  features: [navigation.tabs, navigation.footer]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: ["docs/pages.py:SharedParameters"]
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            line_length: 80
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Guide:
      - Tables: guide/tables.md
      - Images: guide/images.md
      - Time series: guide/time-series.md
      - Panels: guide/panels.md
      - Climate cubes: guide/climate.md
      - Graphs: guide/graphs.md
      - Large files: guide/large-files.md
      - porting.md
  - Manual:
      - Ops, types and arguments: ops.md
      - Promises: promises.md
      - exact.md
      - indexing.md
      - reductions.md
      - groups.md
      - labels.md
      - order.md
      - ranks.md
      - scans.md
      - windows.md
      - views.md
      - batches.md
      - threads.md
      - memory.md
      - formats.md
      - glossary.md
  - Other arrays:
      - Columns and masked arrays: wrappers.md
      - frameworks.md
      - gradients.md
      - pytorch.md
      - jax.md
      - dask.md
      - xarray.md
      - gpu.md
  - Reference:
      - reference/indexing.md
      - reference/reductions.md
      - reference/order.md
      - reference/ranks.md
      - reference/groups.md
      - reference/labels.md
      - reference/windows.md
      - reference/views.md
      - reference/batches.md
      - reference/gradients.md
      - reference/runtime.md
      - reference/xarray.md
      - reference/torch_scatter.md
  - Project:
      - performance.md
      - platforms.md
      - architecture.md
      - Changelog: changelog.md
