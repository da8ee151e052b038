"""`mcptrust merge`: joining the JSON reports of many repositories."""
