"""What is really on each host."""
