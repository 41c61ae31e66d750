"""Runs a project's tools in a cell. Tools never import this; `toolcell build` does.

componentize-py imports `app` once, at build time, and every call starts from a copy of the memory as
it was then. The bundle goes in first, so that all other modules are imported from it.
"""

from . import bundle

bundle.install()
