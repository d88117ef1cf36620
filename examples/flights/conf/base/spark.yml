spark.sql.shuffle.partitions: 2
spark.ui.enabled: "false"
spark.ui.showConsoleProgress: "false"
