"""`passlab report`: a sweep's trials, compared on one page."""
