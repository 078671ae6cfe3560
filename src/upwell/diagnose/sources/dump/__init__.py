"""Reading dumps, in the forms that people and their tools save them.

`files` goes through paths, folders and `archives`. `parse` turns each file into `objects`, once `cleaning` has
undone what terminals do to text and `pieces` has found the documents in it; JSON `lists` take a quicker way. Of
containers' `logs` only the ends are kept. What cannot be read is a `Problem`, and the rest is used.
"""

from upwell.diagnose.sources.dump.files import Dump, read_dump
from upwell.diagnose.sources.dump.objects import Problem

__all__ = ["Dump", "Problem", "read_dump"]
