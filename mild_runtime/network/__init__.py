"""The graph, paths, desired rules and their diff."""
