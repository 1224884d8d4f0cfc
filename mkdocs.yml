site_name: fastidx
site_dir: build/site
theme: readthedocs
strict: true
hooks: [docs/pages.py]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - promises.md
  - porting.md
  - indexing.md
  - reductions.md
  - groups.md
  - labels.md
  - batches.md
  - windows.md
  - views.md
  - frameworks.md
  - dask.md
  - gpu.md
  - memory.md
  - performance.md
  - platforms.md
  - reference.md
  - architecture.md
