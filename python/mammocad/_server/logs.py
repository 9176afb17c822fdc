"""Logging for the node's processes."""

import logging


def configure_logging() -> None:
    """Log mammocad's records to standard error. The libraries' records and warnings may quote identifiers."""
    handler, logger = logging.StreamHandler(), logging.getLogger("mammocad")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())
    logging.captureWarnings(True)
