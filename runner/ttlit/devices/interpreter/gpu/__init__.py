"""The GPU's dialects: memories of a program's own, asynchronous operations, and partitions that run at once.

An asynchronous operation takes effect when it is issued. Whether anything may see that effect yet is decided
apart from the values, by `ordering`, so a race is found whichever way the tasks happen to be scheduled.
"""
