"""The project's own tools. Start each from the repository's root, as `python -m tools.FOLDER.NAME`."""
