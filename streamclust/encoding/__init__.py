"""All that lies between a user's table and points, and the way back."""
