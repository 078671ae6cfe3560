"""Reading dumps, in the forms that people save them."""

from upwell.diagnose.sources.dump.files import Dump, read_dump
from upwell.diagnose.sources.dump.objects import Problem

__all__ = ["Dump", "Problem", "read_dump"]
