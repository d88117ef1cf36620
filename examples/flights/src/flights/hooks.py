from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.pipeline import Pipeline


class SparkHooks:
    """Starts Spark with the settings of spark.yml."""

    @hook_impl
    def after_context_created(self, context: KedroContext) -> None:
        self._settings = context.config_loader["spark"]

    @hook_impl
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        # Hooks fire in every task. Here `pipeline` holds this task's nodes alone, so a task
        # that has no Spark work does not pay for a JVM.
        if any("spark" in node.tags for node in pipeline.nodes):
            from pyspark.sql import SparkSession

            builder = SparkSession.builder.appName("flights").config(map=self._settings)
            builder.getOrCreate().sparkContext.setLogLevel("WARN")
