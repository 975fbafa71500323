"""Models as files. `exchange` lists the formats, and each format has a module of its own."""
