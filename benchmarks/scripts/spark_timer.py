"""usage: spark_timer.py JOB.json

Runs the job's `setup` on a local Spark, then prints the rows and seconds of each of its `queries`.
"""

import json
import os
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

job_file = Path(sys.argv[1])
job = json.loads(job_file.read_text())
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
settings = {
    "spark.driver.memory": "6g",
    "spark.sql.shuffle.partitions": os.cpu_count(),
    "spark.sql.warehouse.dir": job_file.with_name("tables"),
    "spark.ui.enabled": False,
}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
for statement in job["setup"]:
    spark.sql(statement)

results = []
for sql, rounds in job["queries"]:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        rows = spark.sql(sql).collect()
        times.append(time.perf_counter() - start)
    results.append({"rows": rows, "seconds": times})
print(json.dumps(results))
