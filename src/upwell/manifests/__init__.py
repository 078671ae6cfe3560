"""What deploys an operator, derived from its declarations. Pure: no cluster is asked."""
