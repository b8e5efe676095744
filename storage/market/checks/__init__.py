"""The checks that every bar passes on its way from a source to a Market."""
