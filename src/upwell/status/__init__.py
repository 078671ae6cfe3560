"""The status contract, with no I/O and no clock.

A handler raises (`raised`), the exception becomes a failure tree (`capture`, `cause`), and the tree is redacted and
bounded (`redaction`, `bounds`). An `Outcome` gives the conditions, and a `Report` lays them over the stored status.
"""
