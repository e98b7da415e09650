"""Policy, planner and the life of a remediation."""
