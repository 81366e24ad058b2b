"""What happens before what: clocks, and the objects through which warps synchronize."""
