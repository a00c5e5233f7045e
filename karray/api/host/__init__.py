"""Every way in which NumPy, or a device's own library, answers a call in place of a kernel."""
