"""What earlier releases stored, brought up to date in memory as it is opened. docs/architecture.md has the steps.

Nothing imports this package. `runtime/stored.py` reaches its migrations, and models the classes that only they need,
through the registries in `built_in.py`.
"""
