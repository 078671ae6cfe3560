"""Correcting the verdict on an object with what the object does not say itself: its Events, and its kind's schema.

These are edges that lead nowhere: they change a finding, and put nothing below it.
"""
