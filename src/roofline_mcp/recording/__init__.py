"""What was sent to a server and what came back, in one form whatever its source."""
