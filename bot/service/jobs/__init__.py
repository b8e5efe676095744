"""The daemon's jobs, each of which runs in a child process."""
