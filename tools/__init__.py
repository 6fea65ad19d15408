"""Development tools: data compilers (`python -m tools`), local servers and the settings page generator."""
