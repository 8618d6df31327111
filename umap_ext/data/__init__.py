"""Check what users pass in, and bring it to the forms that the later stages expect."""
