"""Each option's name, default and help, once. The flag `--max-entries` is `max_entries`."""
