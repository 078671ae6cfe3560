"""The workload's operator, which also watches Secrets."""

from with_upwell import Widget, reconcile

from upwell import Operator

operator = Operator("widgets")
operator.reconcile(Widget, owns=["v1/ConfigMap"], reads=["v1/Secret"])(reconcile)
