site_name: kedro-airflow-k8s
strict: true
# With plain file names, the built site opens from a folder as well as from a server.
use_directory_urls: false
theme:
  name: readthedocs
  # It would come from another host. codehilite colours the code at build time.
  highlightjs: false
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - toc: {permalink: true}
extra_css: [site.css]
exclude_docs: |
  references.py
  __pycache__/
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
