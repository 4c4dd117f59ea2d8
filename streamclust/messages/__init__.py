"""What users are told, and how names, numbers and options appear in it. Standard library only."""
