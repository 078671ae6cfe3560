"""Reading dumps, in the forms that people save them."""

from upwell.diagnose.dump.files import Dump, read_dump
from upwell.diagnose.dump.objects import Problem

__all__ = ["Dump", "Problem", "read_dump"]
