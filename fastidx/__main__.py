from . import show_config

show_config()
