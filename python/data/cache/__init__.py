"""Files are parsed once, and mapped into memory."""
