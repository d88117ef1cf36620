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
nav:
  - index.md
  - Getting started:
      - quick-start.md
      - concepts.md
      - glossary.md
      - upgrading.md
      - migration.md
  - Setting up:
      - guides/doctor.md
      - guides/configuration.md
      - guides/login.md
      - guides/credentials.md
  - Daily work:
      - guides/daily-loop.md
      - guides/review.md
      - guides/local.md
      - guides/code.md
      - guides/runs.md
      - guides/parameters.md
      - guides/monitoring.md
      - guides/failures.md
      - troubleshooting.md
  - Going to production:
      - guides/scheduling.md
      - guides/backfills.md
      - guides/ci.md
      - guides/assets.md
      - guides/mlflow.md
  - Shaping the tasks:
      - guides/grouping.md
      - guides/one-run.md
      - guides/data.md
      - guides/datasets.md
      - guides/pods.md
      - guides/queues.md
      - guides/tuning.md
      - guides/savepoints.md
  - Spark:
      - guides/spark.md
      - guides/spark-kubernetes.md
      - guides/spark-connect.md
      - guides/spark-clouds.md
      - guides/spark-custom.md
  - Operating the platform:
      - platform-team.md
      - guides/platforms.md
      - maturity.md
      - performance.md
  - Reference:
      - reference/cli.md
      - reference/config.md
      - reference/python.md
      - reference/api.md
      - architecture.md
exclude_docs: |
  references.py
  __pycache__/
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
