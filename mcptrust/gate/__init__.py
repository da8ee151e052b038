"""The steps of a scan, which `mcptrust.scan` puts in order."""
