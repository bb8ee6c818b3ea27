"""Whole programs and loops of calls, with each contender in a process of its own."""
