"""The OpenFlow shell: the only product code that imports Ryu or eventlet."""
