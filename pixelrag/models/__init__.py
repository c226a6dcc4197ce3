"""Encoders and chat models, each kind behind one interface."""

import logging

# Where DeepSpeed is installed, transformers imports it, and it logs to stdout, which is for results alone.
logging.getLogger("DeepSpeed").addFilter(lambda record: record.levelno >= logging.ERROR)
