"""One function per command. Each finds its inputs, composes the layers below, and writes `out`."""
