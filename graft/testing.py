"""Call one piece of a program by hand. Generated tests import only this."""

from graft.instrument.loading import load_module
from graft.plugins.encoding import same
from graft.reproducer.rebuilding import rebuild

__all__ = ["load_module", "rebuild", "same"]
