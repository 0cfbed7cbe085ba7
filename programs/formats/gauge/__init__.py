"""The gauge formats, one a module. `programs.gauge_files` is their public face."""
