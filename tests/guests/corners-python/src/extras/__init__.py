"""Imported only during a call."""

import os

REGION = os.environ["REGION"]
