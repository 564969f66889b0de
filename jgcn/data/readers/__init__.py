"""One reader per format. Each returns a `RawData`."""
