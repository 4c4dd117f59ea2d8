"""What PAM, CLARA and CLARANS share."""
