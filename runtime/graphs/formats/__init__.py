"""One reader for each format. Each is `read(file, collector, columns)`."""
