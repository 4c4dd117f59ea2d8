"""What a model holds, the verbs that make one state of another, and its file."""
