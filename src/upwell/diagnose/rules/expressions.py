"""A health rule in CEL. The language and the order of the expressions are Flux's, so its rules can be copied."""

import functools
from collections.abc import Mapping
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_encoders, ext_optional, ext_strings

from upwell.errors import SetupError
from upwell.healthcheck import health
from upwell.healthcheck.constructors import READY, failing, progressing, verdict
from upwell.healthcheck.verdict import Health
from upwell.objects.fields import Object

_MISSING_FIELD = ("Key not found in map", 'No value with name "status"')


class CelRule:
    """Judges an object by the first of `expressions` that is true. They are named inProgress, failed and current."""

    def __init__(self, expressions: Mapping[str, str]) -> None:
        self._sources = {name: " ".join(source.split()) for name, source in expressions.items()}
        self._programs = {name: _compile(name, source) for name, source in expressions.items()}

    def __call__(self, obj: Object) -> Health:
        for name, program in self._programs.items():
            result = _evaluate(program, obj)
            if isinstance(result, str):
                message = f"the rule's `{name}` cannot be evaluated: {result}"
                # As in Flux, a field that is missing may yet be written.
                is_early = any(each in result for each in _MISSING_FIELD)
                return progressing("RuleNotMet", message) if is_early else verdict("unknown", "RuleError", message)
            if result:
                return READY if name == "current" else self._unready(obj, name, "true")
        return self._unready(obj, "current", "false")

    def _unready(self, obj: Object, name: str, result: str) -> Health:
        """An expression gives no words, so the object's own are used where it has some that agree."""
        own, rule = health(obj, steady=True), f"the rule's `{name}` is {result}: {self._sources[name]}"
        said = own.message if own.verdict in ("failing", "progressing") else ""
        message = f"{said.rstrip('.')}; {rule}" if said else rule
        if name == "failed":
            return failing(own.reason if own.failure else "RuleFailed", message, terminal=True)
        return progressing("RuleNotMet", message)


@functools.cache
def _environment() -> Any:
    return cel.NewEnv(extensions=[ext_encoders.ExtEncoders(), ext_optional.ExtOptional(), ext_strings.ExtStrings()])


def _compile(name: str, source: str) -> Any:
    try:
        # Unchecked, since the variables are whatever fields an object has at its top.
        return _environment().compile(source, disable_check=True)
    except (RuntimeError, TypeError) as error:
        problem = str(error).partition("\n")[0].rpartition("<input>:")[2]
        raise SetupError(f"`{name}` is not valid CEL: {problem}") from None


def _evaluate(program: Any, obj: Object) -> bool | str:
    """Return the result, or why there is none."""
    try:
        result = program.eval(data=obj)
    except (RuntimeError, TypeError, ValueError) as error:  # Values that CEL cannot hold, such as lone surrogates.
        return str(error)
    if result.type() == cel.Type.ERROR:
        return str(result.value()).partition(": ")[2]
    return bool(result.value()) if result.type() == cel.Type.BOOL else f"it gives {result.type().name()}, not a bool"
