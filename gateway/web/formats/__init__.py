"""Other clients' formats, over the same requests and events. `seam.py` says what one is."""
