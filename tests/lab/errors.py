class LabError(Exception):
    """Something the lab needs is missing or did not happen. The message is meant for a person."""
