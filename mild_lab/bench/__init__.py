"""Benchmarks of the whole loop: does acting on a forecast prevent failures, and at what cost?"""
