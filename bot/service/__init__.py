"""The daemon: its supervisor, jobs and web server; and the doctor and the demo."""
