"""Randomness for delays."""

from random import SystemRandom

jitter = SystemRandom().uniform
"""Not `random.uniform`: a program that seeds that would put its replicas in step, and lose its own sequence."""
