"""What email_check.py and research.py share: telling new from known, and keeping notes on it."""
