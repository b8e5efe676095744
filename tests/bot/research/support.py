from pathlib import Path

PLUGINS = Path(__file__).with_name("plugins.py")


def plugin(name):
    return f"{PLUGINS}:{name}"
