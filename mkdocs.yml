site_name: pointops
site_dir: build/site
strict: true
theme: readthedocs
validation: {anchors: warn, omitted_files: warn}

nav:
  - index.md
  - install.md
  - Tutorials: [tutorials/classify.md, tutorials/segment.md, tutorials/own-network.md]
  - Kernels: [ops.md, searching.md, geometry.md, cuda.md, migration.md, benchmarks.md, benchmark-cases.md]
  - Data: [data.md, formats.md]
  - Learning:
      [training.md, builtin.md, segmentation.md, videos.md, python.md, models.md, explainability.md, recipes.md,
       results.md]
  - Deployment: export.md
  - Reference: [api.md, architecture.md]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [docs]  # not the checkout, so it finds the installed package, which joins pointops/ and python/
          options:
            docstring_options: {warnings: false}  # one entry may describe several arguments
            heading_level: 3
            show_source: false
