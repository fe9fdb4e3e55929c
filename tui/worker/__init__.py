"""The process that collects and repairs, so that the interface never waits. It imports no Textual."""
