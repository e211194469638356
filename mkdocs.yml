site_name: dpsc
strict: true
theme: readthedocs
exclude_docs: results/*.json
validation:
  anchors: warn
nav:
  - In ten minutes: index.md
  - Worked examples: examples.md
  - Command line: command-line.md
  - The report: report.md
  - Inputs: inputs.md
  - Tables: tables.md
  - Photos: photos.md
  - Texts: texts.md
  - Clusters: clustering.md
  - DPSC: dpsc.md
  - The DPSC paper: paper.md
  - Changing the method: research.md
  - The forest: forest.md
  - Model files: model-files.md
  - With other tools: integrations.md
  - Scale: scale.md
  - Benchmarks: benchmarks.md
  - All results: results.md
  - API reference: api.md
  - Architecture: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            show_root_heading: true
            show_source: false
