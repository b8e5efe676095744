"""The `kellybot` command. `main` imports a command's module when that command is run."""
