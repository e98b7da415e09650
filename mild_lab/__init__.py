"""The Open vSwitch lab and benchmarks."""
