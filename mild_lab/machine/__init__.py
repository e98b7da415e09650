"""Private network, process and mount namespaces, and the wires in them."""
