# The Python reference. It reads the source, and imports nothing.
site_name: voxnear for Python
docs_dir: python
site_dir: ../../build/reference/python
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            heading_level: 1
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            inherited_members: true
            filters: public
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # one entry may stand for several
              returns_multiple_items: false
              returns_named_value: false
