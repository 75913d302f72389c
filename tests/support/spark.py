"""What the tests of Spark share."""

import json

SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
}


def write(path, rows):
    path.write_text("\n".join(json.dumps(row, default=lambda x: x.tolist()) for row in rows))
    return path
