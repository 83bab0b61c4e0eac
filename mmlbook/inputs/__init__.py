"""From what the user gives to clean arrays: frames, labels, encoding and scaling."""
