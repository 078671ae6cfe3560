"""Admission and conversion webhooks. Only an operator that has one loads this package.

`server` answers on every replica, through `admission` and `conversion`. The API server learns of it from
`configurations`: behind a Service `keeper` sees to the certificates, and outside a cluster `direct` registers them.
`migration` is the leader's work after the stored version has changed, and `running` starts all this.
"""
