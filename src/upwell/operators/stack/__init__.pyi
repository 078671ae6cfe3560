from .kinds import Program as Program
from .kinds import Stack as Stack
from .kinds import Update as Update
from .kinds import Workspace as Workspace
from .options import StackOptions as StackOptions
from .wiring import operator as operator
