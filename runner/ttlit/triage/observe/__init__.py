"""Watches the values of a kernel on a device, beside those that the interpreter gives."""
