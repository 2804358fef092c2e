class LoaderError(RuntimeError):
    """A server refused a request or met a bad sample, or none could be reached in time."""
