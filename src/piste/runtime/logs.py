"""Log lines on standard error, as text or as JSON."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from piste.errors import PisteError

FORMAT_VARIABLE = "PISTE_LOG_FORMAT"


def log_as(stage: str) -> None:
    handler = logging.StreamHandler()
    match os.environ.get(FORMAT_VARIABLE, "").strip().lower():
        case "" | "text":
            layout = f"%(asctime)s %(levelname)s {stage}: %(message)s"
            handler.setFormatter(logging.Formatter(layout, "%Y-%m-%d %H:%M:%S"))
        case "json":
            handler.setFormatter(_Json(stage))
            logging.captureWarnings(True)
            sys.excepthook = lambda *error: logging.critical("Stopped.", exc_info=error)
        case other:
            raise PisteError(f"{FORMAT_VARIABLE} is {other}. Set it to text or json.")
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("piste").setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def log_as_a_worker(stage: str) -> None:
    log_as(stage)
    logging.getLogger("piste").setLevel(logging.WARNING)  # The stage has said the rest.


class _Json(logging.Formatter):
    def __init__(self, stage: str) -> None:
        super().__init__()
        self._stage = stage

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "stage": self._stage,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
