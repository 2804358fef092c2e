class UnsupportedError(Exception):
    """The peer lacks what the scenario needs. The message follows its name: "reads only files"."""
